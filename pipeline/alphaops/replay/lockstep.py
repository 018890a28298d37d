"""Runs many programs over one episode in lock-step, with one call to their host per decision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from alphaops.market.episodes import Episode, EpisodeRows
from alphaops.policy.sandbox import Host
from alphaops.policy.wire import Fault, Overrun, Program, Setting
from alphaops.replay import trace
from alphaops.replay.broker import Broker
from alphaops.replay.outcome import Outcome, conclude
from alphaops.replay.profile import Execution
from alphaops.replay.venue import Venue
from alphaops.states import ReplayState

# Part of every execution's key. Raise it with any change that can alter a result.
ENGINE_VERSION = 1
BATCH_SIZE = 100


@dataclass(frozen=True)
class Job:
    """All that a worker needs to replay programs on one episode."""

    episode: Episode
    rows: EpisodeRows
    execution: Execution
    params: dict[str, Any]
    host: Host
    programs: Sequence[Program]


def replay(job: Job) -> list[Outcome]:
    """One outcome per program, in order. None depends on the other programs."""
    venue = Venue(job.episode, job.rows, job.execution)
    unavailable = venue.unavailable()
    outcomes: dict[int, Outcome] = {}
    sharing: list[int] = []
    batches = []
    for index, program in enumerate(job.programs):
        inspection = job.host.inspect(program)
        if inspection.problem:
            outcomes[index] = Outcome(ReplayState.NOT_RUNNABLE, inspection.problem)
        elif unavailable:
            outcomes[index] = Outcome(ReplayState.INPUT_UNAVAILABLE, unavailable)
        elif inspection.shares_interpreter:
            sharing.append(index)
        else:
            batches.append([index])
    batches += [sharing[start : start + BATCH_SIZE] for start in range(0, len(sharing), BATCH_SIZE)]

    setting = venue.setting(job.params)
    while batches:
        batch = batches.pop()
        try:
            outcomes.update(zip(batch, _run(venue, job.host, setting, [job.programs[i] for i in batch]), strict=True))
        except Overrun:
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return [outcomes[index] for index in range(len(job.programs))]


def _run(venue: Venue, host: Host, setting: Setting, programs: list[Program]) -> list[Outcome]:
    """A batch has the budget of one program. If it overruns, the caller splits it until the culprit is alone."""
    brokers = [Broker(venue) for _ in programs]
    chains = [trace.link(b"", setting)] * len(programs)
    faults: dict[int, Fault] = {}
    moment = "while loading"
    try:
        batch = host.begin(setting)
        for slot, program in enumerate(programs):
            if fault := batch.load(program):
                faults[slot] = Fault(fault.state, f"{fault.reason} ({moment})")
        for step, ts in enumerate(venue.decision_times):
            live = [slot for slot, broker in enumerate(brokers) if slot not in faults and not broker.halted]
            if not live:
                break
            moment, seen = f"at step {step}", ts - venue.execution.feed_ms
            market, mark = venue.view(step), venue.mark(seen)
            market_hash = trace.link(b"", market)
            for slot in live:
                brokers[slot].run_until(seen)
            accounts = [(slot, brokers[slot].view(mark)) for slot in live]
            for (slot, account), decision in zip(accounts, batch.decide(market, accounts), strict=True):
                if isinstance(decision, Fault):
                    faults[slot] = Fault(decision.state, f"{decision.reason} ({moment})")
                else:
                    chains[slot] = trace.link(chains[slot] + market_hash, account, decision)
                    brokers[slot].send(ts, decision)
    except Overrun as overrun:
        if len(programs) > 1:
            raise
        faults[0] = Fault(overrun.fault.state, f"{overrun.fault.reason} ({moment})")
    for slot, broker in enumerate(brokers):
        if slot not in faults:
            broker.run_until(venue.episode.end_ts)
    return [conclude(broker, venue, chains[slot], faults.get(slot)) for slot, broker in enumerate(brokers)]
