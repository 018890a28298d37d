"""What passes between the engine and a batch of programs, in integers so that JSON carries it exactly.

This module also runs inside the sandbox, so it uses the standard library alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from alphaops.policy.actions import MAX_ACTIONS

# A study keeps the sandbox that it began with. Raise this when that sandbox could not follow what is sent here.
WIRE_VERSION = 1

Ladder = Sequence[Sequence[int]]


class Program(NamedTuple):
    source: str
    # Set only for a trusted program, so that it can import its neighbours.
    path: str | None = None


class Setting(NamedTuple):
    """What stays the same through an episode."""

    market_id: str
    question: str
    category: str
    min_size: int
    fee_rate: int
    params: dict[str, Any]


class MarketView(NamedTuple):
    """What every program sees at one decision."""

    ts: int
    step: int
    steps_left: int
    ms_to_end: int
    tick: int
    yes_bids: Ladder
    no_bids: Ladder
    last_yes_price: int | None
    # ts, outcome, side, price, shares
    trades: Sequence[Sequence[Any]]
    yes_payout: int | None


class AccountView(NamedTuple):
    cash: int
    equity: int
    yes_position: int
    yes_avg_cost: int
    no_position: int
    no_avg_cost: int
    # id, outcome, side, price, size, remaining
    orders: Sequence[Sequence[Any]]
    # ts, outcome, side, price, shares, order id, fee
    fills: Sequence[Sequence[Any]]


class Fault(NamedTuple):
    """Why a program stopped. The state is a ReplayState."""

    state: str
    reason: str


class Overrun(Exception):
    """A batch was stopped from outside. Which of its programs is to blame is known only if it had just one."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.reason)
        self.fault = fault


Decision = Sequence[Sequence[Any]] | Fault


class Batch(Protocol):
    """Programs that decide in lock-step. They are numbered from 0 in the order of loading."""

    def load(self, program: Program) -> Fault | None: ...

    def decide(self, market: MarketView, accounts: Sequence[tuple[int, AccountView]]) -> list[Decision]: ...


def well_formed(actions: object) -> bool:
    """Whether this is what the action functions give. A program alone in a sandbox can rewrite those functions."""

    def number(value: object) -> bool:
        return type(value) is int and abs(value) <= 10**18

    def order(action: object) -> bool:
        match action:
            case ["order", int(0 | 1), "BUY" | "SELL", price, size, tif, bool(), ttl, None | str()]:
                known = tif in ("GTC", "GTD", "FAK", "FOK")
                return known and number(price) and number(size) and (ttl is None or number(ttl))
        return False

    def valid(action: object) -> bool:
        match action:
            case ["cancel_all" | "redeem" | "halt"]:
                return True
            case ["cancel" | "split" | "merge" | "convert", amount]:
                return number(amount)
            case ["group", bool(), list(legs)]:
                return len(legs) <= MAX_ACTIONS and all(map(order, legs))
        return order(action)

    return isinstance(actions, list) and len(actions) <= MAX_ACTIONS and all(map(valid, actions))
