"""Episodes: one market over one window. They are chosen by coverage, never by what happened in them."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, NamedTuple, Self

import polars as pl
from pydantic import BaseModel, Field, model_validator

from alphaops.errors import BadInput, suggest
from alphaops.hashing import digest
from alphaops.market import books, coverage, fee_rates
from alphaops.market.rebuild import Ints, encode
from alphaops.states import BookState
from alphaops.times import clock, to_ms
from alphaops.units import HOUR, MINUTE, ONE, SECOND, millionths
from alphaops.userfiles import Section

MAX_DECISIONS = 100_000
# The longest latency that a profile may have; that much history is read before an episode's start.
MAX_LATENCY_MS = MINUTE
USUAL_TICK = ONE // 100
_USUAL_MIN_SIZE = 5 * ONE


class Selection(Section):
    markets: list[str] = []
    start: datetime | None = None
    minutes: Annotated[float, Field(ge=0.001, le=1e6)] = 120
    every: Annotated[float, Field(ge=0.001, le=1e8)] = 60
    cash: Annotated[float, Field(ge=0.000001, le=1e9)] = 1000

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.minutes * 60 / self.every > MAX_DECISIONS:
            raise ValueError(f"minutes and every give more than {MAX_DECISIONS:,} decisions an episode")
        return self


class Episode(BaseModel, frozen=True):
    """All that a replay needs of a market, but for its rows."""

    market_id: str
    question: str | None = None
    category: str | None = None
    start_ts: int
    end_ts: int
    every_ms: int
    cash: int
    scheduled_end: int | None = None
    min_size: int = _USUAL_MIN_SIZE
    fee_rate: int
    fee_exponent: int = 1
    fee_source: str
    taker_delay_ms: int | None = None
    # The tick in metadata, and the ticks that the feed stated, each with the time from which it holds.
    tick: int | None = None
    ticks: list[tuple[int, int]] = []
    yes_payout: int | None = None
    settled_at: int | None = None
    # The stretches in which the book was watched, cut to the rows' window.
    spans: list[tuple[int, int]] = []

    @property
    def episode_id(self) -> str:
        return digest(self.market_id, self.start_ts, self.end_ts, self.every_ms, self.cash)

    @property
    def window(self) -> tuple[int, int]:
        return rows_window(self.start_ts, self.end_ts)


def rows_window(start_ts: int, end_ts: int) -> tuple[int, int]:
    """A book is rebuilt from the top of an hour, and a print can be reported after the drop that it explains."""
    return (start_ts - MAX_LATENCY_MS) // HOUR * HOUR, end_ts + SECOND


class EpisodeRows(NamedTuple):
    # As rebuild.encode gives them.
    messages: Ints
    # Rows of ts, outcome, whether the aggressor bought, price and shares.
    prints: Ints

    def digest(self) -> str:
        return digest(*(hashlib.sha256(rows.tobytes()).hexdigest() for rows in self))


def rows_of(episode: Episode, close: pl.DataFrame, events: pl.DataFrame, tape: pl.DataFrame) -> EpisodeRows:
    """`close` is the market's last stored close before the window; `events` and `tape` are its rows in the window."""
    first, last = episode.window
    carried = any(start < first <= end for start, end in episode.spans)
    ends = [end for _, end in episode.spans if end < last]
    gaps = books.gaps(
        pl.DataFrame({"end_ts": ends}, {"end_ts": pl.Int64}).with_columns(market_id=pl.lit(episode.market_id))
    )
    messages = books.in_order(close if carried else close.clear(), gaps, events)
    # A match that was reverted on its way to the chain filled nobody.
    settled = pl.col("never_settled").ne_missing(True)
    prints = tape.filter(pl.col("ts") >= episode.start_ts - MAX_LATENCY_MS, settled).select(
        "ts", (pl.col("outcome") == "NO").cast(pl.Int64), (pl.col("side") == "BUY").cast(pl.Int64), "price", "shares"
    )
    return EpisodeRows(encode(messages), prints.to_numpy(order="c", writable=True))


class Evidence(NamedTuple):
    """The lake's small tables, from which episodes are chosen."""

    markets: pl.DataFrame
    settlements: pl.DataFrame
    coverage: pl.DataFrame
    book_states: pl.DataFrame
    ticks: pl.DataFrame
    fee_rates: pl.DataFrame


def select(selection: Selection, evidence: Evidence) -> list[Episode]:
    """One episode a market. Without a start, each is fitted to the time for which its book is known."""
    length = round(selection.minutes * MINUTE)
    start = None if selection.start is None else to_ms(selection.start)
    watched = coverage.watched(evidence.coverage).drop_nulls("market_id")
    if watched.is_empty():
        raise BadInput("the lake has no books or trades of a known market; import a recording and its markets first")
    if selection.markets:
        known = {*evidence.markets["market_id"], *watched["market_id"]}
        chosen = sorted({_market_named(name, known, evidence.markets) for name in selection.markets})
    else:
        during = pl.lit(True) if start is None else (pl.col("start_ts") < start + length) & (pl.col("end_ts") >= start)
        chosen = sorted(set(watched.filter(during)["market_id"]))
    if not chosen:
        first, last = watched.select(pl.col("start_ts").min(), pl.col("end_ts").max()).row(0)
        raise BadInput(
            f"no market has data in that window; the lake's data lies between {clock(first)} and {clock(last)} UTC"
        )

    facts = evidence.markets.join(evidence.settlements, on="market_id", how="full", coalesce=True)
    tables = (facts, watched, coverage.book_spans(evidence.coverage), evidence.book_states, evidence.ticks)
    fact_rows, watched_rows, span_rows, state_rows, tick_rows = (_by_market(table, chosen) for table in tables)
    windows = {}
    for market_id in chosen:
        spans = [(row["start_ts"], row["end_ts"]) for row in span_rows[market_id]]
        if start is None and not watched_rows[market_id]:
            raise BadInput(f"the lake has no books or trades of the market {market_id}")
        anything = [(row["start_ts"], row["end_ts"]) for row in watched_rows[market_id]]
        window = _fit(length, state_rows[market_id], spans, anything) if start is None else (start, start + length)
        windows[market_id] = window, spans, next(iter(fact_rows[market_id]), {})
    starts = [(market_id, fact.get("category"), window[0]) for market_id, (window, _, fact) in windows.items()]
    wanted = pl.DataFrame(starts, {"market_id": pl.String, "category": pl.String, "ts": pl.Int64}, orient="row")
    rates = fee_rates.in_force(wanted, evidence.fee_rates).iter_rows(named=True)
    return [
        _episode(fact | rate, window, spans, tick_rows[rate["market_id"]], selection)
        for (window, spans, fact), rate in zip(windows.values(), rates, strict=True)
    ]


def _by_market(table: pl.DataFrame, chosen: list[str]) -> dict[str, list[dict[str, Any]]]:
    rows: dict[str, list[dict[str, Any]]] = {market_id: [] for market_id in chosen}
    for row in table.filter(pl.col("market_id").is_in(chosen)).iter_rows(named=True):
        rows[row["market_id"]].append(row)
    return rows


def _market_named(name: str, known: set[str], markets: pl.DataFrame) -> str:
    """A market is named by its id, its slug, or the start of a hashed id."""
    if name in known:
        return name
    matches = set(markets.filter(pl.col("slug") == name)["market_id"])
    if not matches and name.lower().startswith("0x"):
        matches = {market_id for market_id in known if market_id.startswith(name.lower())}
    if len(matches) > 1:
        raise BadInput(f"more than one market goes by {name!r}; give more of its id")
    if not matches:
        raise BadInput(f"unknown market {name!r}; {suggest(name, sorted(known)[:10_000])}")
    return str(matches.pop())


def _stretches(
    state: BookState, states: list[dict[str, Any]], spans: list[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    for row, following in zip(states, [*states[1:], None], strict=False):
        if row["state"] == state:
            end = next((end for start, end in spans if start <= row["ts"] <= end), row["ts"])
            yield row["ts"], min(end, following["ts"]) if following else end


def _fit(
    length: int, states: list[dict[str, Any]], spans: list[tuple[int, int]], anything: list[tuple[int, int]]
) -> tuple[int, int]:
    """The first stretch that holds a whole episode, else the longest. A whole book is preferred to a partial one."""
    for stretches in (*(_stretches(state, states, spans) for state in (BookState.VALID, BookState.PARTIAL)), anything):
        windows = [
            (start, min(end, start + length)) for first, end in stretches if (start := _round_up(first, end)) < end
        ]
        if windows:
            return max(windows, key=lambda window: window[1] - window[0])
    return anything[0][0], anything[0][0] + length


def _round_up(first: int, end: int) -> int:
    """Half a second is left for the first decision's latency."""
    unit = MINUTE if end - first >= 5 * MINUTE else SECOND
    return -(-(first + SECOND // 2) // unit) * unit


def _ticks(rows: list[dict[str, Any]], first: int, last: int) -> list[tuple[int, int]]:
    """Before a first change, its old value holds."""
    ordered = sorted(rows, key=lambda row: (row["ts"], row["old_tick"] is not None, row["new_tick"]))
    if not ordered:
        return []
    earlier = [row["new_tick"] for row in ordered if row["ts"] <= first]
    if not earlier and ordered[0]["ts"] > last and ordered[0]["old_tick"] is None:
        return []
    ticks = [(first, earlier[-1] if earlier else ordered[0]["old_tick"] or ordered[0]["new_tick"])]
    for row in ordered:
        if first < row["ts"] <= last and row["new_tick"] != ticks[-1][1]:
            ticks.append((row["ts"], row["new_tick"]))
    return ticks


def _episode(
    fact: dict[str, Any],
    window: tuple[int, int],
    spans: list[tuple[int, int]],
    ticks: list[dict[str, Any]],
    selection: Selection,
) -> Episode:
    first, last = rows_window(*window)
    stated = {name: value for name, value in fact.items() if value is not None}
    # A finer tick that was read later would tell the policy that the price is going to reach an extreme.
    if stated.get("tick_seen_at", 0) > window[0] or stated.get("tick") == USUAL_TICK:
        stated.pop("tick", None)
    return Episode.model_validate(
        {
            **stated,
            "start_ts": window[0],
            "end_ts": window[1],
            "every_ms": round(selection.every * SECOND),
            "cash": millionths(selection.cash),
            "ticks": _ticks(ticks, first, last),
            "spans": [
                (max(start, first - 1), min(end, last)) for start, end in spans if start <= last and end >= first
            ],
        }
    )
