"""The sandbox's own program. It is built into the WebAssembly component and never imported by the host."""

# The sandbox has no files, so whatever a program may import, or those modules import late, is imported now.
import _strptime  # noqa: F401
import bisect  # noqa: F401
import collections.abc  # noqa: F401
import copy  # noqa: F401
import dataclasses  # noqa: F401
import datetime  # noqa: F401
import decimal  # noqa: F401
import enum  # noqa: F401
import fractions  # noqa: F401
import functools  # noqa: F401
import gc
import heapq  # noqa: F401
import io
import itertools  # noqa: F401
import json
import operator  # noqa: F401
import statistics  # noqa: F401
import sys
import unicodedata  # noqa: F401
import warnings
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from importlib.machinery import PathFinder
from typing import Any

import wit_world

from alphaops.policy import static
from alphaops.policy.runtime import OUT_OF_MEMORY, Runtime
from alphaops.policy.wire import Fault, Program, Setting
from alphaops.states import ReplayState

__import__("__future__")
_MONITORING: Any = vars(sys)["monitoring"]
_OUT_OF_MEMORY = Fault(ReplayState.BUDGET_EXCEEDED, OUT_OF_MEMORY)
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class _Silence(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    runtime: Runtime
    starved = False

    def call(self, request: str) -> str:
        """A request or a reply is a line of JSON and then bytes in base64. A reply also says if memory ran out."""
        header, _, payload = request.partition("\n")
        verb, argument = json.loads(header)
        result: Any = None
        rows = b""
        faults: Sequence[tuple[int, Fault]] = []
        if verb == "decide":
            rows, result, faults = WitWorld.runtime.decide(argument, a2b_base64(payload))
        elif verb == "inspect":
            result = list(map(static.inspect, argument))
        elif verb == "begin":
            sys.stdout = sys.stderr = _Silence()
            _watch_memory()
            # A search for a module's file would stop the interpreter, where an ImportError names the line.
            sys.meta_path.remove(PathFinder)
            WitWorld.runtime = Runtime(Setting(*argument), caught=(BaseException,))
        else:
            loaded = enumerate(WitWorld.runtime.load(Program(source)) for source in argument)
            faults = [(place, fault) for place, fault in loaded if fault]
        starved = [fault for _, fault in faults if fault.state == ReplayState.BUDGET_EXCEEDED]
        if WitWorld.starved:
            starved.append(_OUT_OF_MEMORY)
        return f"{_encode([result, faults, starved[:1]])}\n{b2a_base64(rows, newline=False).decode()}"


def _watch_memory() -> None:
    """A program that caught a MemoryError would go on with a result that depends on its neighbours' appetite."""

    def raised(code: object, offset: int, error: BaseException) -> None:
        if isinstance(error, MemoryError):
            WitWorld.starved = True

    _MONITORING.use_tool_id(0, "alphaops")
    _MONITORING.register_callback(0, _MONITORING.events.RAISE, raised)
    _MONITORING.set_events(0, _MONITORING.events.RAISE)


warnings.simplefilter("ignore")
gc.freeze()
