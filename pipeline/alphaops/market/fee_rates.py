"""A market's fee rate on a date: from the fees that it charged, else its metadata of the time, else the table.

Metadata shows only the rate in force when it was read. Rates change when the published table does, so what was seen
holds between the two changes around it, and no further.
"""

from itertools import pairwise

import polars as pl

from alphaops.market import fees
from alphaops.tables.market import FEE_RATES, FEE_SOURCES
from alphaops.times import FIRST_MS, LAST_MS
from alphaops.units import ONE

_BOUNDS = [FIRST_MS, *fees.CHANGES, LAST_MS]
# A fee is cut to 0.00001, so a match shows its rate to three decimals only if shares * p * (1 - p) is this large.
_LEAST_BASIS = ONE // 20


def _period_of(ts: pl.Expr) -> dict[str, pl.Expr]:
    return {
        "start_ts": pl.max_horizontal(FIRST_MS, *(pl.when(ts >= bound).then(bound) for bound in fees.CHANGES)),
        "end_ts": pl.min_horizontal(LAST_MS, *(pl.when(ts < bound).then(bound) for bound in fees.CHANGES)),
    }


def period_start(ts: pl.Expr) -> pl.Expr:
    return _period_of(ts)["start_ts"]


def published() -> pl.DataFrame:
    return FEE_RATES.frame(
        {"category": category, "start_ts": start, "end_ts": end, "fee_exponent": 1, "source": "table"}
        | {"fee_rate": fees.published_rate(category, start)}
        for start, end in pairwise(_BOUNDS)
        for category in fees.CATEGORIES
    )


def stated(records: pl.DataFrame) -> pl.DataFrame:
    """From recorded markets. A rate without a date holds always, and a fee-free market was so from its start."""
    seen = pl.col("seen_at")
    period = _period_of(seen)
    rows = records.drop_nulls("fee_rate").select(
        "market_id",
        "seen_at",
        "fee_rate",
        pl.col("fee_exponent").fill_null(1),
        start_ts=pl.when(seen.is_null() | (pl.col("fee_rate") == 0)).then(FIRST_MS).otherwise(period["start_ts"]),
        end_ts=pl.when(seen.is_null()).then(LAST_MS).otherwise(period["end_ts"]),
        source=pl.lit("metadata"),
    )
    return FEE_RATES.conform(rows).unique().sort(pl.all())


def logged(matches: pl.DataFrame) -> pl.DataFrame:
    """From rows of market_id, block_ts, shares, price and fee, one a match. Builders add fees of their own to some
    matches, so the commonest rate is taken. Before the first published table, fees followed other curves."""
    price = pl.col("price") / ONE
    basis = pl.col("shares") * price * (1 - price)
    keys = ["market_id", "start_ts", "end_ts"]
    counted = (
        matches.lazy()
        .drop_nulls(["market_id", "fee"])
        .filter(basis >= _LEAST_BASIS, pl.col("block_ts") >= fees.CHANGES[0], pl.col("fee") <= basis)
        .with_columns(fee_rate=(1000 * pl.col("fee") / basis).round().cast(pl.Int64) * (ONE // 1000))
        .with_columns(**_period_of(pl.col("block_ts")))
        .group_by(*keys, "fee_rate")
        .agg(n=pl.len(), seen_at=pl.col("block_ts").min())
        .sort(*keys, "n", "fee_rate", descending=[False, False, False, True, False])
        .unique(keys, keep="first", maintain_order=True)
    )
    return FEE_RATES.conform(counted.with_columns(fee_exponent=1, source=pl.lit("logged")).collect())


def in_force(wanted: pl.DataFrame, evidence: pl.DataFrame) -> pl.DataFrame:
    """Adds fee_rate, fee_exponent and fee_source to rows of market_id, category and ts."""
    asked = wanted.select("market_id", "ts", pl.col("category")).with_row_index("row")
    category = pl.when(pl.col("category").is_in(fees.CATEGORIES)).then("category").otherwise(pl.lit("other"))
    found = [
        asked.join(evidence.drop("category"), on="market_id"),
        asked.with_columns(category=category).join(published().drop("market_id"), on="category"),
    ]
    best = (
        pl.concat(found, how="diagonal")
        .filter(pl.col("ts").is_between("start_ts", "end_ts", closed="left"))
        .sort("row", pl.col("source").cast(pl.Enum(FEE_SOURCES)), (pl.col("seen_at") - pl.col("ts")).abs(), "fee_rate")
        .unique("row", keep="first")
        .select("row", "fee_rate", "fee_exponent", fee_source="source")
    )
    return wanted.with_columns(asked.select("row").join(best, on="row", how="left", maintain_order="left").drop("row"))
