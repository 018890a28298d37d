"""The tape: each print once, whichever files hold it."""

from collections.abc import Sequence

import polars as pl

from alphaops.market import catalog
from alphaops.tables.market import TAPE
from alphaops.tables.recorded import RECORDED_PRINTS

_LOOK = ["ts", "subject", "side", "price", "shares"]


def build(files: Sequence[pl.DataFrame], tokens: pl.DataFrame) -> pl.DataFrame:
    """Equal prints within a file are separate trades. Across files they are the same, unless their hashes differ."""
    numbered = [frame.with_columns(file=pl.lit(n)) for n, frame in enumerate([RECORDED_PRINTS.frame(), *files])]
    prints = catalog.place(pl.concat(numbered), tokens).with_columns(
        subject=pl.coalesce(pl.concat_str("market_id", "outcome"), "token_id")
    )
    occurrence = pl.int_range(pl.len()).over("file", "tx_hash", *_LOOK)
    distinct = prints.with_columns(occurrence=occurrence).unique(
        [*_LOOK, "tx_hash", "occurrence"], keep="first", maintain_order=True
    )
    hashed = pl.col("tx_hash").is_not_null()
    return TAPE.conform(
        distinct.filter(hashed | (pl.col("occurrence") >= hashed.sum().over(_LOOK)))
        .with_columns(
            yes_price=catalog.on_yes_axis("price"),
            evidence=pl.lit("feed"),
            ordering=pl.lit("exact"),
            timed_by=pl.lit("feed"),
        )
        .sort("market_id", "ts", maintain_order=True)
    )
