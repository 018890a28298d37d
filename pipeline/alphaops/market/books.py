"""Books by the hour. An hour's messages are stored on their own; an ordered pass carries books from hour to hour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from alphaops.market import catalog
from alphaops.market.rebuild import KNOWLEDGE, UNKNOWN, VALID, Rebuilt, effective, encode, rebuild
from alphaops.states import BookState
from alphaops.tables.market import BOOK_EVENTS, BOOK_STATES, BOOK_TOP
from alphaops.units import HOUR, ONE

_BATCH = ["market_id", "ts"]


def on_yes_axis(recorded: pl.LazyFrame, tokens: pl.DataFrame) -> pl.LazyFrame:
    """Rows of recorded_books as rows of book_events. Those of unknown tokens are left out."""
    is_bid = (pl.col("side") == "BUY") == (pl.col("outcome") == "YES")
    return (
        catalog.place(recorded, tokens.lazy())
        .drop_nulls("market_id")
        .with_columns(
            side=pl.when(is_bid).then(pl.lit("BUY")).when(~is_bid).then(pl.lit("SELL")),
            price=catalog.on_yes_axis("price"),
            best_bid=catalog.on_yes_axis("best_bid", mirrored="best_ask"),
            best_ask=catalog.on_yes_axis("best_ask", mirrored="best_bid"),
        )
        .select(list(BOOK_EVENTS.columns))
    )


def merged(files: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Sorted by market and time, each message once. Rows of one timestamp keep their order."""
    rows = in_order(BOOK_EVENTS.frame(), *files)
    batch = rows.select(pl.struct(_BATCH).rle_id().cast(pl.Int64)).to_series().to_numpy(writable=True)
    encoded = encode(rows)
    return rows.filter(effective(batch, encoded[:, 1].copy(), encoded[:, 2].copy()))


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
    """`messages` has, for some markets, the close of the hour before and then this hour's events and gaps."""
    if messages.is_empty():
        return Hour(BOOK_TOP.frame(), BOOK_STATES.frame(), BOOK_EVENTS.frame())
    runs = messages["market_id"].rle().struct.unnest()
    rebuilt = [rebuild(rows) for rows in np.split(encode(messages), runs["len"].cum_sum().to_numpy()[:-1])]
    market = np.repeat(np.arange(len(rebuilt)), [len(book.tops) for book in rebuilt])
    names = ["ts", "knowledge", "bid", "bid_size", "no_bid", "ask_size"]
    tops = pl.DataFrame(np.concatenate([book.tops for book in rebuilt]), names, orient="row")
    number, knowledge = pl.col("market"), pl.col("knowledge")
    tops = (
        tops.with_columns(market=market, market_id=runs["value"].gather(market))
        .with_columns(changed=(knowledge != knowledge.shift()) | number.ne_missing(number.shift()))
        .filter(pl.col("ts") >= start)
        .with_columns(state=pl.lit(pl.Series(list(map(str, KNOWLEDGE)))).gather(knowledge))
    )
    has_bid, has_ask = pl.col("bid") > 0, pl.col("no_bid") > 0
    crossed = has_bid & has_ask & (pl.col("bid") + pl.col("no_bid") >= ONE)
    top = tops.with_columns(
        pl.when(has_bid).then(pl.col("bid", "bid_size")),
        ask=pl.when(has_ask).then(ONE - pl.col("no_bid")),
        ask_size=pl.when(has_ask).then("ask_size"),
        state=pl.when(crossed).then(pl.lit(BookState.CROSSED.value)).otherwise("state"),
    )
    closes = _snapshots(rebuilt, runs["value"]).with_columns(ts=start + HOUR - 1)
    return Hour(BOOK_TOP.conform(top), BOOK_STATES.conform(tops.filter("changed")), BOOK_EVENTS.conform(closes))


def _snapshots(rebuilt: Sequence[Rebuilt], market_ids: pl.Series) -> pl.DataFrame:
    knowledge = pl.Series([int(book.tops[-1, 1]) if len(book.tops) else UNKNOWN for book in rebuilt])
    marker = pl.when(pl.col("knowledge") == VALID).then(pl.lit("snapshot")).otherwise(pl.lit("top_snapshot"))
    markers = pl.DataFrame({"market_id": market_ids, "knowledge": knowledge}).filter(pl.col("knowledge") != UNKNOWN)
    key = pl.col("key")
    levels = pl.DataFrame(
        {
            "market_id": market_ids.gather(np.repeat(np.arange(len(rebuilt)), [len(book.keys) for book in rebuilt])),
            "key": np.concatenate([book.keys for book in rebuilt]),
            "size": np.concatenate([book.closing for book in rebuilt]),
        }
    ).filter(pl.col("size") > 0)
    levels = levels.with_columns(
        kind=pl.lit("level"),
        side=pl.when(key < ONE).then(pl.lit("BUY")).otherwise(pl.lit("SELL")),
        price=pl.when(key < ONE).then(key).otherwise(2 * ONE - key),
    )
    return pl.concat([markers.with_columns(kind=marker), levels], how="diagonal").sort("market_id", maintain_order=True)
