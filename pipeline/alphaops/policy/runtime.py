"""Calls a batch of programs, inside the sandbox or, for trusted ones, in this process."""

import random
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from alphaops.policy.actions import ACTIONS, checked
from alphaops.policy.observation import Observation
from alphaops.policy.observer import Observer
from alphaops.policy.wire import Answers, Fault, Program, Setting
from alphaops.states import ReplayState

OUT_OF_MEMORY = "ran out of memory"
_SOURCE_NAME = "<policy>"


class Runtime:
    def __init__(self, setting: Setting, caught: tuple[type[BaseException], ...]) -> None:
        self._caught = caught
        self._observer = Observer(setting)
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

    def decide(self, market: Sequence[Any], accounts: bytes) -> Answers:
        decisions: list[bytes] = []
        faults: list[tuple[int, Fault]] = []
        programs = self._programs
        for slot, obs in self._observer.observations(market, accounts):
            decide, memory = programs[slot]
            try:
                decisions.append(checked(decide(obs, memory)))
            except self._caught as error:
                if isinstance(error, MemoryError):
                    memory.clear()
                faults.append((len(decisions), _fault(error)))
                decisions.append(b"")
        return Answers(b"".join(decisions), list(map(len, decisions)), faults)


def _hold(obs: Observation, memory: dict[Any, Any]) -> None:
    """Keeps the place of a program that did not load."""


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
