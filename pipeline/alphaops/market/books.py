"""Books by the hour. An hour's messages are stored on their own; an ordered pass carries books from hour to hour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from alphaops.market import catalog
from alphaops.market.rebuild import KNOWLEDGE, UNKNOWN, VALID, Rebuilt, encode, rebuild
from alphaops.states import BookState
from alphaops.tables.market import BOOK_EVENTS, BOOK_STATES, BOOK_TOP
from alphaops.tables.recorded import RECORDED_BOOKS
from alphaops.units import HOUR, ONE

_BATCH = ["market_id", "ts"]


def events(files: Sequence[pl.DataFrame], tokens: pl.DataFrame) -> pl.DataFrame:
    """One hour's messages on the YES axis, sorted by market and time. Rows of one timestamp keep their order."""
    is_bid = (pl.col("side") == "BUY") == (pl.col("outcome") == "YES")
    mirrored = (
        catalog.place(pl.concat([RECORDED_BOOKS.frame(), *files]), tokens)
        .drop_nulls("market_id")
        .with_columns(
            side=pl.when(is_bid).then(pl.lit("BUY")).when(~is_bid).then(pl.lit("SELL")),
            price=catalog.on_yes_axis("price"),
            best_bid=catalog.on_yes_axis("best_bid", mirrored="best_ask"),
            best_ask=catalog.on_yes_axis("best_ask", mirrored="best_bid"),
        )
    )
    # Each message comes once for each token. Within a timestamp, only the last snapshot and the last word on each level
    # after it have any effect, so keeping those counts the two copies once.
    row = pl.col("row")
    last_snapshot = row.filter(pl.col("kind").is_in(["snapshot", "top_snapshot"])).max().over(_BATCH)
    return BOOK_EVENTS.conform(
        BOOK_EVENTS.conform(mirrored)
        .sort(_BATCH, maintain_order=True)
        .with_row_index("row")
        .filter(row >= last_snapshot.fill_null(0))
        .unique([*_BATCH, "kind", "side", "price"], keep="last", maintain_order=True)
    )


def gaps(spans: pl.DataFrame) -> pl.DataFrame:
    """A gap message just after the end of each span."""
    return BOOK_EVENTS.conform(spans.select("market_id", ts=pl.col("end_ts") + 1, kind=pl.lit("gap")))


def in_order(*parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts).sort(_BATCH, maintain_order=True)


class Hour(NamedTuple):
    top: pl.DataFrame
    states: pl.DataFrame
    close: pl.DataFrame


def rebuild_hour(start: int, messages: pl.DataFrame) -> Hour:
    """`messages` has the close of the hour before, then this hour's events and gaps."""
    tops, closes = [], [BOOK_EVENTS.frame()]
    for (market_id,), rows in messages.partition_by("market_id", as_dict=True).items():
        book = rebuild(encode(rows))
        names = ["ts", "knowledge", "bid", "bid_size", "no_bid", "ask_size"]
        frame = pl.DataFrame(book.tops, schema=dict.fromkeys(names, pl.Int64), orient="row")
        changed = pl.col("knowledge") != pl.col("knowledge").shift(fill_value=UNKNOWN)
        tops.append(frame.with_columns(market_id=pl.lit(market_id), changed=changed).filter(pl.col("ts") >= start))
        if len(book.tops) and book.tops[-1, 1] != UNKNOWN:
            closes.append(_snapshot(book, str(market_id), start + HOUR - 1))
    if not tops:
        return Hour(BOOK_TOP.frame(), BOOK_STATES.frame(), BOOK_EVENTS.frame())
    known = pl.col("knowledge").replace_strict(dict(enumerate(map(str, KNOWLEDGE))), return_dtype=pl.String)
    has_bid, has_ask = pl.col("bid") > 0, pl.col("no_bid") > 0
    crossed = has_bid & has_ask & (pl.col("bid") + pl.col("no_bid") >= ONE)
    together = pl.concat(tops)
    top = together.with_columns(
        pl.when(has_bid).then(pl.col("bid", "bid_size")),
        ask=pl.when(has_ask).then(ONE - pl.col("no_bid")),
        ask_size=pl.when(has_ask).then("ask_size"),
        state=pl.when(crossed).then(pl.lit(BookState.CROSSED.value)).otherwise(known),
    )
    states = together.filter("changed").with_columns(state=known)
    return Hour(BOOK_TOP.conform(top), BOOK_STATES.conform(states), pl.concat(closes))


def _snapshot(book: Rebuilt, market_id: str, ts: int) -> pl.DataFrame:
    shown = book.closing > 0
    keys = book.keys[shown]
    marker = BOOK_EVENTS.frame([{"kind": "snapshot" if book.tops[-1, 1] == VALID else "top_snapshot"}])
    levels = pl.DataFrame({"price": np.where(keys < ONE, keys, 2 * ONE - keys), "size": book.closing[shown]})
    side = pl.Series(keys < ONE).replace_strict({True: "BUY", False: "SELL"}, return_dtype=pl.String)
    rows = pl.concat([marker, BOOK_EVENTS.conform(levels.with_columns(kind=pl.lit("level"), side=side))])
    return rows.with_columns(ts=pl.lit(ts, pl.Int64), market_id=pl.lit(market_id))
