"""Which times were watched. Silence inside a covered span is a quiet market; outside one, nothing is known."""

import polars as pl

from alphaops.market import catalog
from alphaops.states import CoverageState
from alphaops.tables.market import COVERAGE
from alphaops.units import SECOND

JOIN_UNDER_MS = 5 * SECOND
_BOOK_SOURCES = ("feed", "clob")


def _joined(spans: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    reached = pl.col("end_ts").cum_max().shift().over(keys)
    opens_run = (pl.col("start_ts") - reached >= JOIN_UNDER_MS).fill_null(True)
    return (
        spans.sort(*keys, "start_ts")
        .group_by(*keys, opens_run.cum_sum().alias("run"), maintain_order=True)
        .agg(pl.col("start_ts").min(), pl.col("end_ts").max())
        .drop("run")
    )


def build(spans: pl.DataFrame, tokens: pl.DataFrame) -> pl.DataFrame:
    keys = ["source", "market_id"]
    watched = _joined(catalog.place(spans, tokens).drop_nulls("market_id"), keys)
    holes = watched.select(*keys, start_ts="end_ts", end_ts=pl.col("start_ts").shift(-1).over(keys)).drop_nulls()
    parts = [
        watched.with_columns(state=pl.lit(CoverageState.COMPLETE.value)),
        holes.with_columns(state=pl.lit(CoverageState.MISSING.value), reason=pl.lit("between_recordings")),
    ]
    return pl.concat(map(COVERAGE.conform, parts)).sort("market_id", "source", "start_ts", "end_ts")


def watched(coverage: pl.DataFrame) -> pl.DataFrame:
    return coverage.filter(pl.col("state") == CoverageState.COMPLETE.value)


def book_spans(coverage: pl.DataFrame) -> pl.DataFrame:
    """market_id, start_ts and end_ts of each stretch in which some source watched the book. Both ends are inside."""
    return _joined(watched(coverage).filter(pl.col("source").is_in(_BOOK_SOURCES)), ["market_id"])
