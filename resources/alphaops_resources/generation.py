"""Asks models for candidates and judges them. A stored reply is never asked for again."""

import json
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from alphaops.bench import scripted
from alphaops.bench.answers import Answer, NotACompletion, read_completion
from alphaops.bench.study import SCRIPTED, Attempt, Model, Pair, Revision
from alphaops.bench.verdicts import Checker
from alphaops.tables.results import CANDIDATES, VERDICTS
from alphaops_resources import studies
from alphaops_resources.home import Home, write_atomically
from alphaops_resources.lake import Lake
from alphaops_resources.models import Endpoint, Outage

log = logging.getLogger("alphaops")

_OUTAGES_BEFORE_GIVING_UP = 5


def reply_path(home: Home, request_key: str) -> Path:
    """Replies cost money, so each is a file of its own from the moment it arrives, and is never removed."""
    return home.lake / "replies" / f"{request_key}.json"


class _Caller:
    """One model's calls within one run."""

    def __init__(self, lake: Lake, revision: Revision, model: Model, attempts: Sequence[Attempt]) -> None:
        self._lake, self._revision, self._model = lake, revision, model
        self.n_unasked = sum(not self._path(attempt).exists() for attempt in attempts)
        # A study whose replies are all stored needs no key.
        self._endpoint = Endpoint(model) if self.n_unasked and model.name != SCRIPTED else None
        self._outages: list[str] = []

    def _path(self, attempt: Attempt) -> Path:
        key = self._model.request_key(self._revision.prompts[attempt.task], attempt.repetition)
        return reply_path(self._lake.home, key)

    def candidate(self, attempt: Attempt) -> dict[str, Any]:
        row = self._revision.columns | attempt._asdict()
        path = self._path(attempt)
        try:
            # A parallel run that wants the same reply waits for this one's.
            with self._lake.lock(f"replies/{path.stem[:5]}"):
                if not path.exists():
                    write_atomically(path, json.dumps(self._ask(attempt)).encode())
                answer, latency_ms = self._read(path)
        except Outage as outage:
            self._outages.append(str(outage))
            return row | Answer("pending", str(outage))._asdict()
        cost = self._model.cost(answer.input_tokens, answer.output_tokens)
        return row | answer._asdict() | {"cost": cost, "latency_ms": latency_ms}

    def _ask(self, attempt: Attempt) -> dict[str, Any]:
        if self._model.name == SCRIPTED:
            return {"body": scripted.completion(attempt.task, attempt.repetition), "latency_ms": None}
        if self._endpoint is None or len(self._outages) >= _OUTAGES_BEFORE_GIVING_UP:
            raise Outage(self._outages[-1] if self._outages else studies.NOT_ASKED)
        started = time.monotonic()
        body = self._endpoint.ask(self._revision.prompts[attempt.task])
        if '"choices"' in body:
            self._outages.clear()
        else:
            body = self._endpoint.redact(body)
        return {"body": body, "latency_ms": round(1000 * (time.monotonic() - started))}

    def _read(self, path: Path) -> tuple[Answer, int | None]:
        stored = json.loads(path.read_bytes())
        try:
            return read_completion(stored["body"]), stored["latency_ms"]
        except NotACompletion as error:
            path.replace(path.with_suffix(".unusable"))
            raise Outage(str(error)) from None


def generate(lake: Lake, revision: Revision, pairs: Sequence[Pair]) -> None:
    study = revision.study
    work = {
        model: attempts
        for model in study.models
        if (attempts := [attempt for pair in pairs if pair.model == model.name for attempt in study.attempts(pair)])
    }
    # Every key is looked for before the first call is paid for.
    callers = {model: _Caller(lake, revision, model, attempts) for model, attempts in work.items()}
    for model, attempts in work.items():
        if callers[model].n_unasked:
            log.info("Asking %s for %d of %d answers", model.name, callers[model].n_unasked, len(attempts))
        pool = ThreadPoolExecutor(model.concurrency)
        try:
            candidates = CANDIDATES.frame(pool.map(callers[model].candidate, attempts))
        finally:
            pool.shutdown(cancel_futures=True)
        with lake.commit() as commit:
            for (task,), rows in candidates.group_by("task"):
                commit.put(CANDIDATES, studies.part(revision, Pair(str(task), model.name)), rows)


def judge(lake: Lake, revision: Revision, pairs: Sequence[Pair]) -> None:
    checkers: dict[str, Checker] = {}
    for pair in pairs:
        manifest, part = lake.manifest(), studies.part(revision, pair)
        candidates = manifest.tables[CANDIDATES.name][part]
        if manifest.tables[VERDICTS.name][part].inputs == candidates.digest:
            continue
        log.info("Checking %s's programs for %s", pair.model, pair.task)
        if pair.task not in checkers:
            checkers[pair.task] = Checker(revision.study.task(pair.task), studies.host(lake, revision))
        verdicts = [
            row | checkers[pair.task].judge_answer(Answer(*(row[name] for name in Answer._fields)))._asdict()
            for row in lake.read(CANDIDATES, [candidates]).iter_rows(named=True)
        ]
        with lake.commit() as commit:
            commit.put(VERDICTS, part, VERDICTS.frame(verdicts), inputs=candidates.digest)
