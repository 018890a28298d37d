"""One payout per market, from the strongest evidence."""

from typing import NamedTuple

import polars as pl

from alphaops.market import catalog
from alphaops.tables.market import SETTLEMENT_DISAGREEMENTS, SETTLEMENTS
from alphaops.units import ONE

# In the newer ledger, the legs of a neg-risk event share the first 29 bytes of their ids.
_EVENT = pl.col("market_id").str.head(2 + 2 * 29)


class Settled(NamedTuple):
    settlements: pl.DataFrame
    disagreements: pl.DataFrame


def _for_each_leg(claims: pl.DataFrame, tokens: pl.DataFrame) -> pl.DataFrame:
    """Losing legs may get no log of their own, only one that all the rest of their event are NO."""
    whole = pl.col("whole_event").fill_null(False)
    own, events = claims.filter(~whole), claims.filter(whole)
    if events.is_empty():
        return own
    legs = tokens.select("market_id").unique().join(own.filter(evidence="chain"), on="market_id", how="anti")
    rest = legs.with_columns(event=_EVENT).join(events.with_columns(event=_EVENT).drop("market_id"), on="event")
    return pl.concat([own, rest.select(own.columns)])


def settle(claims: pl.DataFrame, tokens: pl.DataFrame) -> Settled:
    """A claim for a token whose outcome is not known waits for that market's metadata."""
    payout, accepted = pl.col("yes_payout"), pl.col("accepted_yes_payout")
    ranked = (
        catalog.place(_for_each_leg(claims, tokens).with_columns(outcome=pl.lit("YES")), tokens)
        .drop_nulls("market_id")
        .select(
            "market_id",
            "settled_at",
            "numerators",
            pl.col("evidence").cast(catalog.STRENGTH),
            yes_payout=catalog.on_yes_axis("payout"),
        )
        .sort("evidence", "settled_at", "yes_payout", nulls_last=True)
        .with_columns(
            accepted_yes_payout=payout.first().over("market_id"),
            accepted_evidence=pl.col("evidence").first().over("market_id"),
        )
    )
    # Sources round a third differently.
    agrees = (payout - accepted).abs() <= 1
    # Cash is free at the resolution's block, though Gamma may have closed the market before.
    dates = agrees & ((pl.col("accepted_evidence") != "chain") | (pl.col("evidence") == "chain"))
    settlements = (
        ranked.with_columns(settled_at=pl.when(dates).then("settled_at"), conflicting=~agrees)
        .group_by("market_id")
        .agg(
            pl.col("yes_payout", "evidence", "numerators").first(),
            pl.col("settled_at").min(),
            pl.col("conflicting").any(),
        )
        .with_columns(no_payout=ONE - payout)
    )
    overruled = SETTLEMENT_DISAGREEMENTS.conform(ranked.filter(~agrees)).unique().sort(pl.all())
    return Settled(SETTLEMENTS.conform(settlements).sort("market_id"), overruled)
