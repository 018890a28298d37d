"""What a policy may do. This module also runs inside the sandbox, so it uses the standard library alone.

The docstrings of the actions are shown to models as the description of the interface.
"""

from collections.abc import Iterable
from math import nan
from struct import Struct
from typing import Any

MAX_ACTIONS = 500
MAX_NUMBER = 1e12
TIMES_IN_FORCE = ("GTC", "GTD", "FAK", "FOK")
VERBS = ("order", "cancel", "cancel_all", "split", "merge", "redeem", "convert", "halt", "nothing")
ORDER, CANCEL, CANCEL_ALL, SPLIT, MERGE, REDEEM, CONVERT, HALT, NOTHING = range(len(VERBS))

# An action is one or more of these rows, so that a decision reaches the engine without being parsed. The fields are
# verb, outcome, buys, tif, post_only, all_or_none, together, price, size, ttl and subject. The first row of a group or
# a conversion counts its rows in `together`. The subject is the key of a market, or for a cancel the id of an order.
ROW = Struct("<BB?B??Hdddq")
OWN_MARKET = 0

_OUTCOMES = {"YES": 0, "NO": 1}
_TIFS = {name: code for code, name in enumerate(TIMES_IN_FORCE)}
_PLAIN_NUMBERS = (float, int)
_LEAST_NUMBER = -MAX_NUMBER
_pack, _new = ROW.pack, bytes.__new__


class Action(bytes):
    """One instruction, as made by buy, sell and the other actions. Its contents are private."""

    __slots__ = ()

    def __new__(cls, *args: object, **kwargs: object) -> "Action":
        raise TypeError("an action is made by a function such as buy(...), not by Action(...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return _action, (bytes(self),)

    def __repr__(self) -> str:
        verb, outcome, buys, tif, _, _, together, price, size, _, _ = ROW.unpack_from(self)
        if verb == ORDER and not together:
            return f"<{'buy' if buys else 'sell'} {size:g} {list(_OUTCOMES)[outcome]} at {price:g} {list(_TIFS)[tif]}>"
        return f"<{'group' if verb in (ORDER, NOTHING) else VERBS[verb]}>"

    __str__ = __repr__


def _action(rows: bytes) -> Action:
    return _new(Action, rows)


def _row(verb: int, size: float = 0.0, subject: int = 0, together: int = 0) -> bytes:
    return _pack(verb, 0, False, 0, False, False, together, 0.0, size, nan, subject)


def market_key(market: Any) -> int:
    """A market's id as a number of fixed width."""
    if market is None:
        return OWN_MARKET
    if not isinstance(market, str):
        raise TypeError(f"market must be a market id, not {market!r}")
    return int.from_bytes(b"\1" + market.encode(errors="replace")) % (2**62 - 57) + 1


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not _LEAST_NUMBER <= value <= MAX_NUMBER:
        raise ValueError(f"{name} must be a finite number of ordinary size, not {value!r}")
    return float(value)


def _order(buys: bool, outcome: Any, price: Any, size: Any, tif: Any, post_only: Any, ttl: Any, market: Any) -> Action:
    """Orders are most of a typical program's time, so the usual spelling of each term is tried first."""
    try:
        index, code = _OUTCOMES[outcome], _TIFS[tif]
    except (KeyError, TypeError):
        index, code = _respelled(outcome, tif)
    if type(price) is not float or not _LEAST_NUMBER <= price <= MAX_NUMBER:
        price = _number("price", price)
    if type(size) not in _PLAIN_NUMBERS or not _LEAST_NUMBER <= size <= MAX_NUMBER:
        size = _number("size", size)
    ttl = nan if ttl is None else _number("ttl", ttl)
    market = OWN_MARKET if market is None else market_key(market)
    return _new(Action, _pack(ORDER, index, buys, code, post_only, False, 0, price, size, ttl, market))


def _respelled(outcome: Any, tif: Any) -> tuple[int, int]:
    if not isinstance(outcome, str) or outcome.upper() not in _OUTCOMES:
        raise ValueError(f'outcome must be "YES" or "NO", not {outcome!r}') from None
    if not isinstance(tif, str) or tif.upper() not in _TIFS:
        raise ValueError(f"tif must be one of {', '.join(TIMES_IN_FORCE)}, not {tif!r}") from None
    return _OUTCOMES[outcome.upper()], _TIFS[tif.upper()]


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
    what it can at once) or FOK (fills whole at once or not at all). A post-only order that would cross is rejected.
    `market` names one of obs.siblings; without it the order is for obs.market_id."""
    return _order(True, outcome, price, size, tif, post_only, ttl, market)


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
    return _order(False, outcome, price, size, tif, post_only, ttl, market)


def cancel(order_id: int) -> Action:
    """Cancel one open order, by its id in obs.orders."""
    if not isinstance(order_id, int) or not 0 <= order_id <= MAX_NUMBER:
        raise TypeError(f"order_id must be the id of one of obs.orders, not {order_id!r}")
    return _action(_row(CANCEL, subject=order_id))


_CANCEL_ALL = _action(_row(CANCEL_ALL))


def cancel_all() -> Action:
    """Cancel every open order."""
    return _CANCEL_ALL


def split(size: float, market: str | None = None) -> Action:
    """Turn `size` in cash into `size` shares each of YES and NO."""
    return _action(_row(SPLIT, _number("size", size), market_key(market)))


def merge(size: float, market: str | None = None) -> Action:
    """Turn `size` shares each of YES and NO into `size` in cash."""
    return _action(_row(MERGE, _number("size", size), market_key(market)))


def redeem() -> Action:
    """After resolution, turn all shares into their payout."""
    return _action(_row(REDEEM))


def convert(markets: Iterable[str], size: float) -> Action:
    """Give up `size` NO shares in each of m legs of a neg-risk event, for size * (m - 1) in cash and `size` YES shares
    in every other leg. Refused unless obs.can_convert."""
    named = None if isinstance(markets, str) else list(markets)
    if named is None or not all(isinstance(market, str) for market in named):
        raise TypeError(f"markets must be a list of market ids, not {markets!r}")
    _within_limit(len(named) + 1)
    legs = [_row(NOTHING, subject=market_key(market)) for market in named]
    return _action(_row(CONVERT, _number("size", size), together=len(legs) + 1) + b"".join(legs))


def group(*orders: Action, all_or_none: bool = False) -> Action:
    """Send orders together, each standing alone. With all_or_none=True, either every order fills whole at once or
    none fills, whatever its tif; such orders cannot be post-only, and no two may take the same side of one book."""
    legs = [ROW.unpack_from(order) for order in orders if isinstance(order, Action)]
    if len(legs) < len(orders) or any(leg[0] != ORDER or leg[6] for leg in legs):
        raise TypeError("group takes only orders made by buy and sell")
    if not legs:
        return _action(_row(NOTHING))
    _within_limit(len(legs))
    return _action(b"".join([_pack(*legs[0][:5], all_or_none, len(legs), *legs[0][7:]), *orders[1:]]))


def halt() -> Action:
    """Cancel every open order and make no more decisions in this episode."""
    return _action(_row(HALT))


ACTIONS = (buy, sell, cancel, cancel_all, split, merge, redeem, convert, group, halt)
_only_actions = frozenset([Action]).issuperset
_MOST_BYTES = MAX_ACTIONS * ROW.size


def _within_limit(count: int) -> None:
    if count > MAX_ACTIONS:
        raise ValueError(f"decide returned {count} actions; the limit is {MAX_ACTIONS} a decision")


def checked(returned: Any) -> bytes:
    """What `decide` returned, as rows."""
    if type(returned) is not list or not _only_actions(map(type, returned)):
        returned = _as_list(returned)
    rows = b"".join(returned)
    if len(rows) > _MOST_BYTES:
        _within_limit(len(rows) // ROW.size)
    return rows


def _as_list(returned: object) -> list[Action]:
    if returned is None:
        return []
    if isinstance(returned, Action):
        return [returned]
    if not isinstance(returned, list | tuple):
        raise TypeError(f"decide must return a list of actions or None, not {returned!r:.80}")
    for action in returned:
        if not isinstance(action, Action):
            raise TypeError(f"decide returned {action!r:.80} in its list, which is not an action such as buy(...)")
    return list(returned)
