"""Constructed states, and sequences of them, on which a program's behaviour is observed."""

import itertools
import json
import random
import struct
from collections.abc import Sequence
from typing import NamedTuple

from alphaops.bench.effects import Effect, spelled_out
from alphaops.bench.tasks import Case, ProbedOrder, Task
from alphaops.policy import decisions as answers
from alphaops.policy import wire
from alphaops.policy.sandbox import Host
from alphaops.policy.wire import Fault, MarketFacts, MarketView, Overrun, Program, Setting, View
from alphaops.units import MINUTE, ONE, OUTCOMES, SECOND, millionths, plain

MARKET_ID = "0x" + "ab" * 32
_STEPS = 120
_RANDOM_STATES = 200
_START_TS = 1_780_315_200_000
_DEPTH = 3
_CENT = ONE // 100

Decision = Sequence[Effect] | Fault


class State(NamedTuple):
    yes_bid: float = 0.45
    no_bid: float = 0.50
    cash: float = 1000
    yes_position: float = 0
    no_position: float = 0
    orders: Sequence[ProbedOrder] = ()

    def describe(self) -> str:
        bids = [f"{name} bid {bid:g}" if bid else f"no {name} bid" for name, bid in (("YES", self[0]), ("NO", self[1]))]
        orders = [f"{order.side} {order.size:g} {order.outcome} at {order.price:g}" for order in self.orders]
        held = f"holding {plain(millionths(self.yes_position))} YES and {plain(millionths(self.no_position))} NO"
        resting = "open orders: " + " and ".join(orders) if orders else "no open order"
        return ", ".join([*bids, f"cash {plain(millionths(self.cash))}", held, resting])


def states(task: Task) -> list[State]:
    """The first case of every axis, then each case alone, each pair of cases, and a seeded sample. Simplest first."""
    axes = list(task.probes.values())
    choices = [(0,) * len(axes)]
    for width in (1, 2):
        for varied in itertools.combinations(range(len(axes)), width):
            for picks in itertools.product(*(range(1, len(axes[axis])) for axis in varied)):
                chosen = dict(zip(varied, picks, strict=True))
                choices.append(tuple(chosen.get(axis, 0) for axis in range(len(axes))))
    rng = random.Random(0)
    choices += [tuple(rng.randrange(len(axis)) for axis in axes) for _ in range(_RANDOM_STATES)]
    return [_state([axis[pick] for axis, pick in zip(axes, picks, strict=True)]) for picks in dict.fromkeys(choices)]


def _state(cases: list[Case]) -> State:
    return State(**{name: value for case in cases for name, value in case if value is not None})


def sequences(task: Task) -> list[list[State]]:
    """Every state in order, then episodes that wander and linger, to show what a program remembers."""
    every = states(task)
    runs = [every[start : start + _STEPS] for start in range(0, len(every), _STEPS)]
    rng = random.Random(1)
    simple = every[: sum(len(axis) - 1 for axis in task.probes.values()) + 1]
    for _ in range(2):
        stays = [[rng.choice([every[0], rng.choice(simple)])] * rng.randint(1, 3) for _ in range(_STEPS)]
        runs.append(list(itertools.chain(*stays))[:_STEPS])
    return runs


def _views(state: State, before: State, step: int, rng: random.Random) -> tuple[str, bytes]:
    """Depth, prints, costs and what is left of an order are random, so a program that depends on them shows it."""
    bids = millionths(state.yes_bid), millionths(state.no_bid)
    tick = next((tick for tick in (_CENT, _CENT // 10) if not any(bid % tick for bid in bids)), _CENT // 100)
    yes_bids, no_bids = (
        [(price, rng.choice([1, 6, 40, 900]) * ONE) for price in range(bid, 0, -tick)[: rng.randint(1, _DEPTH)]]
        for bid in bids
    )
    ts = _START_TS + step * MINUTE
    last = bids[0] or None if rng.random() < 0.7 else None
    trades = [(ts - 1000, 0, 0, last, 25 * ONE)] if last and step and rng.random() < 0.5 else []
    left = _STEPS - step
    view = View(ts, step, left - 1, left * MINUTE, [MarketView(tick, yes_bids, no_bids, last, trades, {}, None)])

    orders, reserved = [], 0
    for number, order in enumerate(state.orders, 1):
        price, size, buys = millionths(order.price), millionths(order.size), order.side == "BUY"
        remaining = rng.choice([size, size, size // 2])
        orders.append((number, OUTCOMES.index(order.outcome), buys, price / ONE, size / ONE, remaining / ONE, 0))
        reserved += buys * price * remaining // ONE
    equity = reserved + millionths(state.cash + (state.yes_position + state.no_position) / 2)
    yes, no = ((millionths(held), rng.randint(30, 70) * _CENT * bool(held)) for held in state[3:5])
    # A fill of an order that is no longer open accounts for each change of a holding.
    changes = yes[0] - millionths(before.yes_position), no[0] - millionths(before.no_position)
    fills = [
        (ts / SECOND - 1, outcome, change > 0, 0.5, abs(change) / ONE, len(orders) + 1 + outcome, 0, 0)
        for outcome, change in enumerate(changes)
        if change
    ]
    account = (0, len(orders), len(fills), *(amount / ONE for amount in (millionths(state.cash), equity, *yes, *no)))
    layout = wire.HEADER_CELLS + wire.ACCOUNT_CELLS + wire.HOLDING_CELLS
    layout += wire.ORDER_CELLS * len(orders) + wire.FILL_CELLS * len(fills)
    return json.dumps(view), struct.pack(layout, 1, len(orders), *account, *itertools.chain(*orders, *fills))


def observe(host: Host, program: Program, sequence: Sequence[State], seed: int) -> list[Decision] | Fault:
    """The program's decisions, in a fresh interpreter, up to and including its first fault. A bare fault is at load."""
    rng = random.Random(seed)
    setting = Setting([MarketFacts(MARKET_ID, "Will it happen?", "sports", 5 * ONE, seed % 2 * 5 * _CENT)], False, {})
    decisions: list[Decision] | None = None
    try:
        batch = host.begin(setting)
        if fault := batch.load([program])[0]:
            return fault
        decisions = []
        for step, state in enumerate(sequence):
            answered = batch.decide(*_views(state, sequence[max(step - 1, 0)], step, rng))
            instructions = answers.read(answered, 1).instructions
            if answered.faults:
                return [*decisions, answered.faults[0][1]]
            decisions.append(spelled_out(instructions.tolist(), MARKET_ID))
    except Overrun as overrun:
        return overrun.fault if decisions is None else [*decisions, overrun.fault]
    return decisions
