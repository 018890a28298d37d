"""One payout per market, from the strongest evidence."""

import polars as pl

from alphaops.market import catalog
from alphaops.tables.market import SETTLEMENTS
from alphaops.units import ONE


def settle(claims: pl.DataFrame, tokens: pl.DataFrame) -> pl.DataFrame:
    """A claim for a token whose outcome is not known waits for that market's metadata."""
    yes_payout = pl.col("yes_payout")
    agrees = yes_payout == yes_payout.first()
    return SETTLEMENTS.conform(
        catalog.place(claims.with_columns(outcome=pl.lit("YES")), tokens)
        .drop_nulls("market_id")
        .with_columns(pl.col("evidence").cast(catalog.STRENGTH), yes_payout=catalog.on_yes_axis("payout"))
        .sort("evidence", "settled_at", "yes_payout", nulls_last=True)
        .group_by("market_id")
        .agg(
            yes_payout.first(),
            pl.col("evidence").first(),
            pl.col("settled_at").filter(agrees).min(),
            conflicting=~agrees.all(),
        )
        .with_columns(no_payout=ONE - yes_payout)
        .sort("market_id")
    )
