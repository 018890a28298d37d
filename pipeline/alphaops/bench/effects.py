"""What a list of actions does, so that two ways of writing the same thing compare equal."""

import itertools
from collections.abc import Sequence
from typing import Any

from alphaops.units import OUTCOMES, SECOND, plain

Effect = tuple[Any, ...]


def effects(actions: Sequence[Sequence[Any]], n_open_orders: int, market_id: str) -> list[Effect]:
    """Neighbouring orders or cancels are independent and get sorted. Actions that change nothing are dropped."""
    flat: list[Effect] = []
    still_open = set(range(1, n_open_orders + 1))
    for action in actions:
        if action[0] == "group" and not action[1]:
            flat += [_order(leg, market_id) for leg in action[2]]
        elif action[0] == "order":
            flat.append(_order(action, market_id))
        elif action[0] in ("cancel", "cancel_all"):
            cancelled = still_open & {action[1]} if action[0] == "cancel" else set(still_open)
            still_open -= cancelled
            flat += [("cancel", number) for number in cancelled]
            if action[0] == "cancel_all" and any(effect[0] == "order" for effect in flat):
                flat.append(("cancel_all",))
        elif action[0] not in ("split", "merge") or action[1]:
            flat.append(tuple(action))
    runs = itertools.groupby(flat, key=lambda effect: effect[0])
    return [effect for _, run in runs for effect in sorted(run, key=repr)]


def _order(action: Sequence[Any], market_id: str) -> Effect:
    """Naming the episode's own market is the same as naming none."""
    *terms, market = action
    return (*terms, None if market == market_id else market)


def describe(actions: Sequence[Effect]) -> str:
    return "[" + ", ".join(map(_one, actions)) + "]" if actions else "no action"


def _one(effect: Sequence[Any]) -> str:
    match effect:
        case ["order", outcome, side, price, size, tif, post_only, ttl_ms, market]:
            terms = [f"{side.lower()} {plain(size)} {OUTCOMES[outcome]} at {plain(price)} {tif}"]
            terms += ["post-only"] * post_only + [f"in {market}"] * (market is not None)
            return " ".join(terms if ttl_ms is None else [*terms, f"for {ttl_ms / SECOND:g} s"])
        case ["group", _, legs]:
            return f"all or none of {describe(legs)}"
        case ["cancel", number]:
            return f"cancel order {number}"
        case [verb, size]:
            return f"{verb} {plain(size)}"
    return str(effect[0])
