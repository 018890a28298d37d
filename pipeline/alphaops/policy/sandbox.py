"""The two places where programs run: CPython on WebAssembly, and this process for a user's own trusted files."""

import json
import sys
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import wasmtime
from wasmtime.component import Linker

from alphaops.policy import sandbox_build, static
from alphaops.policy.decisions import TAMPERED
from alphaops.policy.runtime import OUT_OF_MEMORY, Runtime
from alphaops.policy.static import Inspection
from alphaops.policy.wire import Answers, Fault, Overrun, Program, Setting
from alphaops.states import ReplayState

# Fuel counts WebAssembly instructions, so the limit does not depend on the machine or its load.
FUEL_PER_CALL = 2_000_000_000
MEMORY_BYTES = 128 << 20
_CHECKS_PER_CALL, _MOST_KEPT = 50, 50_000

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class Sandbox:
    guest: Path

    def inspect(self, programs: Sequence[Program]) -> list[Inspection]:
        """Every episode asks again, so answers are kept. Starting an interpreter costs more than a check."""
        known = _inspected(self.guest)
        if len(known) > _MOST_KEPT:
            known.clear()
        found = {program.source: known.get(program.source) for program in programs}
        new = [source for source, inspection in found.items() if inspection is None]
        fresh: dict[str, Inspection] = {}
        for start in range(0, len(new), _CHECKS_PER_CALL):
            sources = new[start : start + _CHECKS_PER_CALL]
            fresh.update(zip(sources, _inspect(self.guest, sources), strict=True))
        known.update(fresh)
        return [found[program.source] or fresh[program.source] for program in programs]

    def begin(self, setting: Setting) -> "SandboxedBatch":
        return SandboxedBatch(self.guest, setting)


@dataclass(frozen=True)
class Trusted:
    def inspect(self, programs: Sequence[Program]) -> list[Inspection]:
        return [_inspect_trusted(program.source) for program in programs]

    def begin(self, setting: Setting) -> "TrustedBatch":
        return TrustedBatch(setting)


Host = Sandbox | Trusted


@lru_cache(maxsize=4)
def _inspected(guest: Path) -> dict[str, Inspection]:
    return {}


def _inspect(guest: Path, sources: list[str]) -> list[Inspection]:
    try:
        return [Inspection(*fields) for fields in _Instance(guest).call("inspect", _encode(sources))[0]]
    except Overrun:
        if len(sources) == 1:
            return [Inspection("the program is too deeply nested or too large to be parsed", False)]
    return _inspect(guest, sources[: len(sources) // 2]) + _inspect(guest, sources[len(sources) // 2 :])


@lru_cache(maxsize=_MOST_KEPT)
def _inspect_trusted(source: str) -> Inspection:
    return static.inspect(source, trusted=True)


class _Instance:
    """One fresh interpreter. Each call has the fuel of one program, however many programs it serves."""

    def __init__(self, guest: Path) -> None:
        engine = sandbox_build.engine()
        self._store = wasmtime.Store(engine)
        self._store.set_limits(memory_size=MEMORY_BYTES)
        self._store.set_fuel(FUEL_PER_CALL)
        instance = Linker(engine).instantiate(self._store, sandbox_build.compiled(guest))
        function = instance.get_func(self._store, "call")
        assert function is not None
        self._function = function

    def call(self, verb: str, argument: str, payload: bytes = b"") -> tuple[Any, list[tuple[int, Fault]], bytes]:
        """Takes its argument as JSON. Gives the result, the faults by place, and the bytes that came with them."""
        request = f'["{verb}",{argument}]\n{b2a_base64(payload, newline=False).decode()}'
        self._store.set_fuel(FUEL_PER_CALL)
        try:
            reply = self._function(self._store, request)
            self._function.post_return(self._store)
        except wasmtime.WasmtimeError as trap:
            # The trap's traceback would keep the store, and its memory, alive until the next collection.
            self._store.close()
            raise Overrun(_explain(str(trap))) from None
        try:
            header, _, rows = reply.partition("\n")
            result, faults, starved = json.loads(header)
            if starved:
                raise Overrun(_fault(*starved[0]))
            return result, [(int(place), _fault(*fault)) for place, fault in faults], a2b_base64(rows)
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            raise Overrun(TAMPERED) from None


def _fault(state: object, reason: object) -> Fault:
    text = str(reason)[:400].encode(errors="replace").decode()
    if state == ReplayState.BUDGET_EXCEEDED:
        return Fault(ReplayState.BUDGET_EXCEEDED, f"{text} (the limit is {MEMORY_BYTES >> 20} MB)")
    return Fault(ReplayState.POLICY_ERROR, text)


def _explain(trap: str) -> Fault:
    if "all fuel consumed" in trap:
        reason = f"did not finish within {FUEL_PER_CALL:,} instructions; look for an endless loop"
        return Fault(ReplayState.BUDGET_EXCEEDED, reason)
    if "call stack exhausted" in trap:
        return Fault(ReplayState.BUDGET_EXCEEDED, "overflowed the stack; look for endless recursion or nesting")
    if "alloc_error" in trap or "cabi_realloc" in trap:
        return _fault(ReplayState.BUDGET_EXCEEDED, OUT_OF_MEMORY)
    reason = "stopped the interpreter; the sandbox has no files, clock, network or source of randomness"
    return Fault(ReplayState.POLICY_ERROR, reason)


class SandboxedBatch:
    def __init__(self, guest: Path, setting: Setting) -> None:
        self._instance = _Instance(guest)
        self._instance.call("begin", _encode(setting))

    def load(self, programs: Sequence[Program]) -> list[Fault | None]:
        faults = dict(self._instance.call("load", _encode([program.source for program in programs]))[1])
        return [faults.get(place) for place in range(len(programs))]

    def decide(self, view: str, accounts: bytes) -> Answers:
        lengths, faults, rows = self._instance.call("decide", view, accounts)
        return Answers(rows, lengths, faults)


class TrustedBatch:
    """What a trusted program prints goes to standard error, since standard output is for results."""

    def __init__(self, setting: Setting) -> None:
        self._runtime = Runtime(setting, caught=(Exception, SystemExit, GeneratorExit))

    def load(self, programs: Sequence[Program]) -> list[Fault | None]:
        for program in programs:
            if program.path and (folder := str(Path(program.path).parent)) not in sys.path:
                sys.path.append(folder)
        with redirect_stdout(sys.stderr):
            return [self._runtime.load(program) for program in programs]

    def decide(self, view: str, accounts: bytes) -> Answers:
        with redirect_stdout(sys.stderr):
            return self._runtime.decide(json.loads(view), accounts)
