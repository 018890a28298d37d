"""Which times were watched. Silence inside a covered span is a quiet market; outside one, nothing is known."""

from collections.abc import Sequence

import polars as pl

from alphaops.market import catalog
from alphaops.states import CoverageState
from alphaops.tables.market import COVERAGE
from alphaops.units import SECOND

JOIN_UNDER_MS = 5 * SECOND
_BOOK_SOURCES = ("feed", "clob", "archive", "archive_v1", "recorder")
_TAPE_SOURCES = ("feed", "archive", "recorder", "chain", "trades")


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
    """The chain's rows name no market, since they cover all."""
    return coverage.filter(pl.col("state") == CoverageState.COMPLETE.value)


def book_spans(coverage: pl.DataFrame) -> pl.DataFrame:
    """market_id, start_ts and end_ts of each stretch in which some source watched the book. Both ends are inside."""
    return _joined(watched(coverage).filter(pl.col("source").is_in(_BOOK_SOURCES)), ["market_id"])


def tape_spans(coverage: pl.DataFrame, market_ids: Sequence[str]) -> pl.DataFrame:
    """The same for the prints of these markets."""
    spans = watched(coverage).filter(pl.col("source").is_in(_TAPE_SOURCES)).select("market_id", "start_ts", "end_ts")
    wanted = pl.DataFrame({"market_id": market_ids}, {"market_id": pl.String})
    of_all = wanted.join(spans.filter(pl.col("market_id").is_null()).drop("market_id"), how="cross")
    return _joined(pl.concat([spans.join(wanted, on="market_id", how="semi"), of_all]), ["market_id"])
