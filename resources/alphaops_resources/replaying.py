"""Fills a revision's slots. An execution is stored once, under the hash of its inputs, and never run again."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

import polars as pl

from alphaops.bench import slots
from alphaops.bench.study import FrozenEpisode, Pair, Revision
from alphaops.hashing import digest
from alphaops.policy.wire import Program
from alphaops.replay.lockstep import Job, replay
from alphaops.replay.outcome import Outcome
from alphaops.tables.results import CANDIDATES, EXECUTIONS, JOURNALS, REPLAYS, VERDICTS
from alphaops_resources import compute, episode_store, studies
from alphaops_resources.lake import Lake

log = logging.getLogger("alphaops")

_PROGRAMS_PER_JOB = 500
# A killed run loses at most this much work.
_SECONDS_BETWEEN_COMMITS = 15
# Below this, starting a pool costs more than it saves.
_DECISIONS_WORTH_A_POOL = 100_000


class _Batch(NamedTuple):
    frozen: FrozenEpisode
    # execution_id, code and path
    programs: list[tuple[Any, ...]]


class _Executed(NamedTuple):
    execution_id: str
    cash: int
    outcome: Outcome


def fill_slots(lake: Lake, revision: Revision, pairs: Sequence[Pair], workers: int | None) -> int:
    """Gives the number of executions that had to be run. Programs of different pairs share batches."""
    manifest = lake.manifest()
    planned = {}
    for pair in pairs:
        attempts = (lake.read(t, studies.entries(manifest, t.name, revision, [pair])) for t in (CANDIDATES, VERDICTS))
        planned[pair] = slots.plan(revision, slots.programs(revision, pair, *attempts))
    wanted = pl.concat(frame.select("execution_id", "episode_id", "code", "path") for frame in planned.values())
    wanted = wanted.drop_nulls("execution_id").unique("execution_id", maintain_order=True)
    missing = wanted.join(_stored(lake, wanted["execution_id"]), on="execution_id", how="anti", maintain_order="left")

    stored_as = _execute(lake, revision, missing, workers)
    executions = _stored(lake, wanted["execution_id"].replace(stored_as))
    with lake.commit() as commit:
        for pair, frame in planned.items():
            renamed = frame.with_columns(pl.col("execution_id").replace(stored_as))
            commit.put(REPLAYS, studies.part(revision, pair), slots.fill(renamed, executions))
    return len(missing)


def _stored(lake: Lake, ids: pl.Series) -> pl.DataFrame:
    paths = (entry.path for entry in lake.manifest().entries(EXECUTIONS.name))
    return lake.scan(EXECUTIONS, paths).filter(pl.col("execution_id").is_in(ids.implode())).collect()


def _execute(lake: Lake, revision: Revision, missing: pl.DataFrame, workers: int | None) -> dict[str, str]:
    """Gives the ids under which trusted executions were stored.

    What a trusted program imports can change, so its inputs do not name its result. It is stored under a hash that
    takes in its trace too, and is therefore never found by a later run.
    """
    study, host = revision.study, studies.host(lake, revision)
    episodes = {frozen.episode.episode_id: frozen for frozen in revision.episodes}
    batches = [
        _Batch(episodes[str(episode_id)], chunk.select("execution_id", "code", "path").rows())
        for (episode_id,), rows in missing.group_by("episode_id", maintain_order=True)
        for chunk in rows.iter_slices(_PROGRAMS_PER_JOB)
    ]
    if not batches:
        return {}
    if workers is None:
        decisions = len(missing) * study.episodes.minutes * 60 / study.episodes.every
        workers = os.cpu_count() or 1 if decisions >= _DECISIONS_WORTH_A_POOL and not study.trusted else 1

    def jobs() -> Iterator[Job]:
        for frozen, programs in batches:
            rows = episode_store.read_rows(lake, frozen.episode, frozen.files)
            sources = [Program(code, path) for _, code, path in programs]
            yield Job(frozen.episode, rows, study.execution, study.params, host, sources)

    log.info("Replaying %s: %s executions", study.name, f"{len(missing):,}")
    stored_as: dict[str, str] = {}
    unsaved: list[_Executed] = []
    n_done, saved_at = 0, time.monotonic()
    for batch, outcomes in zip(batches, compute.run_all(replay, jobs(), min(workers, len(batches))), strict=True):
        for (key, _, _), outcome in zip(batch.programs, outcomes, strict=True):
            if study.trusted:
                stored_as[key] = digest(key, outcome.trace_hash, outcome.state, outcome.reason)
            unsaved.append(_Executed(stored_as.get(key, key), batch.frozen.episode.cash, outcome))
        n_done += len(outcomes)
        if time.monotonic() - saved_at > _SECONDS_BETWEEN_COMMITS:
            _save(lake, unsaved)
            unsaved, saved_at = [], time.monotonic()
            log.info("Replayed %s of %s", f"{n_done:,}", f"{len(missing):,}")
    _save(lake, unsaved)
    return stored_as


def _save(lake: Lake, executed: list[_Executed]) -> None:
    # A parallel run may have stored some of them meanwhile.
    with lake.lock(EXECUTIONS.name), lake.commit() as commit:
        present = set(
            _stored(lake, pl.Series([item.execution_id for item in executed], dtype=pl.String))["execution_id"]
        )
        new = [item for item in executed if item.execution_id not in present]
        if not new:
            return
        part = uuid4().hex
        commit.put(EXECUTIONS, part, EXECUTIONS.frame(map(_execution_row, new)))
        for table in JOURNALS:
            rows = [(item.execution_id, *entry) for item in new for entry in getattr(item.outcome, table.name)]
            commit.put(table, part, pl.DataFrame(rows, schema=table.dtypes, orient="row"))


def _execution_row(executed: _Executed) -> dict[str, Any]:
    execution_id, cash, outcome = executed
    row: dict[str, Any] = {"execution_id": execution_id, "state": outcome.state, "reason": outcome.reason}
    for name, pnl in (("net", outcome.net_pnl), ("settled", outcome.settled_pnl)):
        row |= {} if pnl is None else {f"{name}_pnl": pnl, f"{name}_roi": pnl / cash}
    if outcome.trace_hash:
        counts = {"n_orders": len(outcome.orders), "n_fills": len(outcome.fills)}
        row |= counts | {"fees": sum(fill.fee for fill in outcome.fills), "trace_hash": outcome.trace_hash}
    return row
