"""What a policy may do. This module also runs inside the sandbox, so it uses the standard library alone.

The docstrings of the actions are shown to models as the description of the interface.
"""

from collections.abc import Iterable
from typing import Any

from alphaops.units import ONE, SECOND

MAX_ACTIONS = 500
_MAX_NUMBER = 1e12
_TIMES_IN_FORCE = ("GTC", "GTD", "FAK", "FOK")
_OUTCOMES = {"YES": 0, "NO": 1}


class Action(tuple[Any, ...]):
    """One instruction, as made by buy, sell and the other actions. Its contents are private."""

    __slots__ = ()

    def __new__(cls, *args: object, **kwargs: object) -> "Action":
        # The engine relies on the contents, which only the action functions check.
        raise TypeError("an action is made by a function such as buy(...), not by Action(...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return _action, (tuple(self),)


def _action(contents: tuple[Any, ...]) -> Action:
    return tuple.__new__(Action, contents)


def _scaled(name: str, value: Any, scale: int = ONE) -> int:
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not -_MAX_NUMBER <= value <= _MAX_NUMBER:
        raise ValueError(f"{name} must be a finite number of ordinary size, not {value!r}")
    return round(float(value) * scale)


def _order(side: str, outcome: Any, price: Any, size: Any, tif: Any, post_only: Any, ttl: Any, market: Any) -> Action:
    index = _OUTCOMES.get(outcome.upper()) if isinstance(outcome, str) else None
    if index is None:
        raise ValueError(f'outcome must be "YES" or "NO", not {outcome!r}')
    if not isinstance(tif, str) or tif.upper() not in _TIMES_IN_FORCE:
        raise ValueError(f"tif must be one of {', '.join(_TIMES_IN_FORCE)}, not {tif!r}")
    if market is not None and not isinstance(market, str):
        raise TypeError(f"market must be a market id, not {market!r}")
    ttl_ms = None if ttl is None else _scaled("ttl", ttl, SECOND)
    price, size = _scaled("price", price), _scaled("size", size)
    return _action(("order", index, side, price, size, tif.upper(), bool(post_only), ttl_ms, market))


def buy(
    outcome: str,
    price: float,
    size: float,
    tif: str = "GTC",
    post_only: bool = False,
    ttl: float | None = None,
    market: str | None = None,
) -> Action:
    """A limit order for `size` shares of "YES" or "NO". tif is GTC (rests), GTD (rests for `ttl` seconds), FAK (fills
    what it can at once) or FOK (fills whole at once or not at all). A post-only order that would cross is rejected."""
    return _order("BUY", outcome, price, size, tif, post_only, ttl, market)


def sell(
    outcome: str,
    price: float,
    size: float,
    tif: str = "GTC",
    post_only: bool = False,
    ttl: float | None = None,
    market: str | None = None,
) -> Action:
    """Like buy, for shares that you hold. There is no short selling."""
    return _order("SELL", outcome, price, size, tif, post_only, ttl, market)


def cancel(order_id: int) -> Action:
    """Cancel one open order, by its id in obs.orders."""
    if not isinstance(order_id, int) or not 0 <= order_id <= _MAX_NUMBER:
        raise TypeError(f"order_id must be the id of one of obs.orders, not {order_id!r}")
    return _action(("cancel", int(order_id)))


def cancel_all() -> Action:
    """Cancel every open order."""
    return _action(("cancel_all",))


def split(size: float) -> Action:
    """Turn `size` in cash into `size` shares each of YES and NO."""
    return _action(("split", _scaled("size", size)))


def merge(size: float) -> Action:
    """Turn `size` shares each of YES and NO into `size` in cash."""
    return _action(("merge", _scaled("size", size)))


def redeem() -> Action:
    """After resolution, turn all shares into their payout."""
    return _action(("redeem",))


def convert(markets: Iterable[str], size: float) -> Action:
    """Convert NO shares of several legs of a neg-risk event. Refused in an episode of one market."""
    if isinstance(markets, str) or not all(isinstance(market, str) for market in markets):
        raise TypeError(f"markets must be a list of market ids, not {markets!r}")
    return _action(("convert", _scaled("size", size)))


def group(*orders: Action, all_or_none: bool = False) -> Action:
    """Send orders together, each standing alone. With all_or_none=True they are rejected as unsupported."""
    if not all(isinstance(order, Action) and order[0] == "order" for order in orders):
        raise TypeError("group takes only orders made by buy and sell")
    return _action(("group", bool(all_or_none), orders))


def halt() -> Action:
    """Cancel every open order and make no more decisions in this episode."""
    return _action(("halt",))


ACTIONS = (buy, sell, cancel, cancel_all, split, merge, redeem, convert, group, halt)


def checked(returned: object) -> list[Action]:
    """What `decide` returned, as a list of actions."""
    if returned is None:
        return []
    if isinstance(returned, Action):
        return [returned]
    if not isinstance(returned, list | tuple):
        raise TypeError(f"decide must return a list of actions or None, not {returned!r:.80}")
    count = 0
    for action in returned:
        if not isinstance(action, Action):
            raise TypeError(f"decide returned {action!r:.80} in its list, which is not an action such as buy(...)")
        count += max(len(action[2]), 1) if action[0] == "group" else 1
    if count > MAX_ACTIONS:
        raise ValueError(f"decide returned {count} actions; the limit is {MAX_ACTIONS} a decision")
    return list(returned)
