"""The lines that `alphaops record` writes among the venue's, to say which tokens it was hearing and when."""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl

from alphaops.formats import gamma, values
from alphaops.formats.recording import Collector, Recording
from alphaops.tables.recorded import RECORDED_BOOKS, RECORDED_SPANS

_KEY = "alphaops_recorder"


def line(tokens: Iterable[str], start_ts: int, end_ts: int, ended: str | None) -> str:
    """A later mark with the same start replaces an earlier one, so a file that a kill cut short still has one."""
    return json.dumps({_KEY: 1, "start_ts": start_ts, "end_ts": end_ts, "ended": ended, "tokens": sorted(tokens)})


def recognises(record: dict[str, Any]) -> bool:
    return _KEY in record


class Reader:
    def __init__(self) -> None:
        self.seen: dict[tuple[str, int], tuple[int, str | None]] = {}

    def __call__(self, mark: dict[str, Any], out: Collector) -> None:
        start, end = values.epoch(mark.get("start_ts")), values.epoch(mark.get("end_ts"))
        ending = end, values.label(mark.get("ended"))
        self.seen |= {(values.token(token), start): ending for token in gamma.listed(mark.get("tokens"))}

    def applied(self, recording: Recording) -> Recording:
        """A snapshot carries the time of its book's last change, which can be long before it was asked for."""
        if not self.seen:
            return recording
        spans = RECORDED_SPANS.frame(
            {"source": "recorder", "token_id": token, "start_ts": start, "end_ts": end, "ended": ended}
            for (token, start), (end, ended) in self.seen.items()
        )
        first = spans.group_by("token_id").agg(pl.col("start_ts").min())
        books = recording.frame(RECORDED_BOOKS).join(first, on="token_id", how="left", maintain_order="left")
        books = RECORDED_BOOKS.conform(books.with_columns(ts=pl.max_horizontal("ts", "start_ts")))
        return Recording(recording.format, recording.frames | {RECORDED_SPANS: spans, RECORDED_BOOKS: books})
