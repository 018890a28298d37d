"""Does the program do what the idea said? Judged by its effect on constructed states, never by its text."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from pydantic import ValidationError

from alphaops.bench import probes
from alphaops.bench.answers import Answer
from alphaops.bench.design import Design, disagreements
from alphaops.bench.effects import Effect, describe, effects
from alphaops.bench.probes import Decision, State
from alphaops.bench.tasks import Requirement, Task
from alphaops.errors import BadInput
from alphaops.policy.sandbox import Host
from alphaops.policy.wire import Fault, Program
from alphaops.states import VerdictState
from alphaops.userfiles import explain


class Verdict(NamedTuple):
    """Columns of the table `verdicts`."""

    verdict: VerdictState
    stage: str | None = None
    reason: str | None = None
    n_probes: int | None = None


class _Demand(NamedTuple):
    requirement: Requirement
    effects: list[Effect]


class Checker:
    """Works out once what a task's source requires in each probe, and then judges any number of programs."""

    def __init__(self, task: Task, host: Host) -> None:
        self._task = task
        self._host = host
        self._rules = [requirement for requirement in task.requirements if requirement.when]
        if problem := host.inspect([_as_program(self._rules)])[0].problem:
            raise self._broken("cannot run", problem)
        self._sequences = probes.sequences(task)
        self._demands = [self._demanded(sequence, seed) for seed, sequence in enumerate(self._sequences)]
        reached = {demand.requirement.id for demands in self._demands for demand in demands if demand}
        self._unchecked = [requirement for requirement in task.requirements if requirement.id not in reached]

    def _demanded(self, sequence: Sequence[State], seed: int) -> list[_Demand | None]:
        """The requirements run in the sandbox as one program, whose first action names the one that applied."""
        decisions = probes.observe(self._host, _as_program(self._rules), sequence, seed)
        demands: list[_Demand | None] = []
        for state, decision in zip(sequence, [decisions] if isinstance(decisions, Fault) else decisions, strict=False):
            if isinstance(decision, Fault):
                raise self._broken(f"fails with {state.describe()}", decision.reason)
            rule = self._rules[int(decision[0][1])] if decision else None
            demands.append(_Demand(rule, _effects(decision[1:], state)) if rule else None)
        return demands

    def _broken(self, how: str, reason: str) -> BadInput:
        """The task's author never sees the rules' program, so a line of it is reported as its requirement."""
        culprit = "a when or then"
        if place := re.match(r"line (\d+): ", reason):
            last_lines = accumulate((_branch(0, rule).count("\n") for rule in self._rules), initial=1)
            rule = self._rules[min(sum(last < int(place[1]) for last in last_lines), len(self._rules)) - 1]
            culprit, reason = f"the when or then of {rule.id!r}", reason[place.end() :]
        return BadInput(f"task {self._task.id}: {culprit} {how}: {reason}")

    def judge_answer(self, answer: Answer) -> Verdict:
        if answer.state in (VerdictState.PENDING, VerdictState.NO_ANSWER):
            return Verdict(VerdictState(answer.state), "call", answer.reason)
        if answer.code is None:
            return Verdict(VerdictState.NOT_RUNNABLE, "parse", answer.reason)
        verdict, seen = self._behaviour(Program(answer.code))
        if verdict.verdict not in (VerdictState.PASS, VerdictState.UNVERIFIED):
            return verdict
        try:
            design = Design.model_validate_json(answer.design or "null")
        except ValidationError as error:
            reason = f"the design is not valid: {explain(error):.500}" if answer.design else "the reply has no design"
            return Verdict(VerdictState.FAIL, "design", reason, verdict.n_probes)
        found = sorted(disagreements(design, seen, [self._task.source, answer.code]), key=lambda item: item.unseen)
        if not found:
            return verdict
        # Where the source leaves choices open, the probes need not reach every branch of a design.
        unsure = found[0].unseen and (self._task.open_choices or self._unchecked)
        state = VerdictState.UNVERIFIED if unsure else VerdictState.FAIL
        return Verdict(state, "agreement", found[0].reason, verdict.n_probes)

    def judge_program(self, program: Program) -> Verdict:
        """A bare program has no design, so only the source's requirements apply."""
        return self._behaviour(program)[0]

    def _behaviour(self, program: Program) -> tuple[Verdict, list[Effect]]:
        if problem := self._host.inspect([program])[0].problem:
            return Verdict(VerdictState.NOT_RUNNABLE, "static", problem), []
        seen: list[Effect] = []
        n_probes = 0
        for seed, (sequence, demands) in enumerate(zip(self._sequences, self._demands, strict=True)):
            decisions = probes.observe(self._host, program, sequence, seed)
            if isinstance(decisions, Fault):
                return Verdict(VerdictState.NOT_RUNNABLE, "static", f"{decisions.reason} (while loading)"), []
            for step, (state, demand, decision) in enumerate(zip(sequence, demands, decisions, strict=False)):
                n_probes += 1
                if breach := _breach(state, demand, decision):
                    reason = self._alone(program, state) or f"at step {step} of a sequence, {breach}"
                    return Verdict(VerdictState.FAIL, "source", reason, n_probes), []
                seen += _effects(decision, state)
        if not seen and not self._unchecked:
            return Verdict(VerdictState.FAIL, "source", "the program holds in every state", n_probes), []
        if self._unchecked:
            reason = f"no probe can check {self._unchecked[0].id}: {self._unchecked[0].text}"
            return Verdict(VerdictState.UNVERIFIED, "source", reason, n_probes), seen
        return Verdict(VerdictState.PASS, n_probes=n_probes), seen

    def _alone(self, program: Program, state: State) -> str | None:
        """The same breach at a first decision, if it needs no history."""
        decisions = probes.observe(self._host, program, [state], 0)
        return None if isinstance(decisions, Fault) else _breach(state, self._demanded([state], 0)[0], decisions[0])


def _branch(number: int, rule: Requirement) -> str:
    return f"    if ({rule.when}\n):\n        return [cancel({number}), *({rule.then}\n)]\n"


def _as_program(rules: Sequence[Requirement]) -> Program:
    branches = "".join(_branch(number, rule) for number, rule in enumerate(rules))
    return Program(f"def decide(obs, memory):\n{branches}    return []\n")


def _effects(actions: Sequence[Sequence[Any]], state: State) -> list[Effect]:
    return effects(actions, len(state.orders))


def _breach(state: State, demand: _Demand | None, decision: Decision) -> str | None:
    if isinstance(decision, Fault):
        return f"with {state.describe()}: the program stopped: {decision.reason}"
    done = _effects(decision, state)
    if demand is None or done == demand.effects:
        return None
    required = f"the requirement {demand.requirement.id!r} calls for {describe(demand.effects)}"
    return f"with {state.describe()}: {required}, but the program chose {describe(done):.600}"
