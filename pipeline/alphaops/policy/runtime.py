"""Calls a batch of programs, inside the sandbox or, for trusted ones, in this process."""

import random
import re
import sys
from collections.abc import Callable, Sequence
from types import MappingProxyType, ModuleType
from typing import Any

from alphaops.policy.actions import ACTIONS, checked
from alphaops.policy.observation import Fill, Levels, Observation, OpenOrder, Quote, Trade
from alphaops.policy.wire import Decision, Fault, Ladder, Program, Setting
from alphaops.states import ReplayState
from alphaops.units import ONE, OUTCOMES, SECOND

OUT_OF_MEMORY = "ran out of memory"
_SOURCE_NAME = "<policy>"
_NOTHING: MappingProxyType[str, Any] = MappingProxyType({})
# Skips the Python-level constructor of a named tuple, which would cost more than a typical policy.
_new = tuple.__new__


class Runtime:
    def __init__(self, setting: Setting, caught: tuple[type[BaseException], ...]) -> None:
        self._caught = caught
        self._setting = setting
        self._params = MappingProxyType({name: _frozen(value) for name, value in setting.params.items()})
        self._programs: list[tuple[Callable[..., object], dict[Any, Any]]] = []
        random.seed(0)

    def load(self, program: Program) -> Fault | None:
        module = ModuleType("__policy__")
        namespace = vars(module)
        namespace.update({action.__name__: action for action in ACTIONS}, __file__=program.path)
        # dataclasses looks a class's module up by name.
        sys.modules[module.__name__] = module
        fault = None
        try:
            exec(compile(program.source, _SOURCE_NAME, "exec", dont_inherit=True), namespace)
            if not callable(namespace.get("decide")):
                raise TypeError("the program does not define a function decide(obs, memory)")
        except self._caught as error:
            fault = _fault(error)
        self._programs.append((namespace.get("decide", _hold), {}))
        return fault

    def decide(self, market: Sequence[Any], accounts: Sequence[Sequence[Any]]) -> list[Decision]:
        ts, step, steps_left, ms_to_end, tick, yes_bids, no_bids, last, prints, payout = market
        setting = self._setting
        timing = (ts / SECOND, step, steps_left, ms_to_end / SECOND)
        rules = (tick / ONE, setting.min_size / ONE, setting.fee_rate / ONE)
        facts = (*rules, setting.market_id, setting.question, setting.category, self._params)
        yes = _book(yes_bids, no_bids, last)
        no = _book(no_bids, yes_bids, None if last is None else ONE - last)
        trades = tuple(Trade(t / SECOND, OUTCOMES[o], side, p / ONE, n / ONE) for t, o, side, p, n in prints)
        rest = (_NOTHING, _NOTHING, None if payout is None else payout / ONE)

        decisions: list[Decision] = []
        for slot, (cash, equity, yes_held, yes_cost, no_held, no_cost, resting, filled) in accounts:
            orders = [_new(OpenOrder, (i, OUTCOMES[o], s, p / ONE, n / ONE, r / ONE)) for i, o, s, p, n, r in resting]
            fills = [Fill(t / SECOND, OUTCOMES[o], s, p / ONE, n / ONE, i, f / ONE) for t, o, s, p, n, i, f in filled]
            own = (
                _new(Quote, (*yes, yes_held / ONE, yes_cost / ONE)),
                _new(Quote, (*no, no_held / ONE, no_cost / ONE)),
                tuple(orders),
                trades,
                tuple(fills),
            )
            obs = _new(Observation, (*timing, cash / ONE, equity / ONE, *facts, *own, *rest))
            decide, memory = self._programs[slot]
            try:
                decisions.append(checked(decide(obs, memory)))
            except self._caught as error:
                if isinstance(error, MemoryError):
                    memory.clear()
                decisions.append(_fault(error))
        return decisions


def _hold(obs: Observation, memory: dict[Any, Any]) -> None:
    """Keeps the place of a program that did not load."""


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _book(
    own: Ladder, opposite: Ladder, last: int | None
) -> tuple[float | None, float | None, float | None, float | None, Levels, Levels]:
    bids = tuple([(price / ONE, size / ONE) for price, size in own])
    asks = tuple([((ONE - price) / ONE, size / ONE) for price, size in opposite])
    mid = (own[0][0] + ONE - opposite[0][0]) / (2 * ONE) if own and opposite else None
    return bids[0][0] if bids else None, asks[0][0] if asks else None, mid, last and last / ONE, bids, asks


def _fault(error: BaseException) -> Fault:
    line, frame = None, error.__traceback__
    while frame is not None:
        if frame.tb_frame.f_code.co_filename == _SOURCE_NAME:
            line = frame.tb_lineno
        frame = frame.tb_next
    # The traceback holds the program's variables, and with them whatever filled the memory.
    error.__traceback__ = None
    place = f"line {line}: " if line else ""
    if isinstance(error, MemoryError):
        return Fault(ReplayState.BUDGET_EXCEEDED, place + OUT_OF_MEMORY)
    try:
        text = f"{error!s:.300}"
    except Exception:
        # The program's own __str__ can fail too.
        text = ""
    # An object's address would make the reason depend on the batch.
    message = re.sub(r" at 0x[0-9a-f]+", "", f"{type(error).__name__}: {text}")
    return Fault(ReplayState.POLICY_ERROR, place + message.encode(errors="replace").decode().removesuffix(": "))
