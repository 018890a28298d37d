"""Brings the market's tables up to date with what was imported. Only parts whose inputs changed are rebuilt.

Each step reads the manifest after taking its table's lock, so the last of two parallel runs sees the work of both.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import polars as pl

from alphaops.hashing import digest
from alphaops.market import books, catalog, coverage, fee_rates, settlement, tape
from alphaops.tables.market import (
    BOOK_CLOSES,
    BOOK_EVENTS,
    BOOK_STATES,
    BOOK_TOP,
    COVERAGE,
    FEE_RATES,
    MARKETS,
    SETTLEMENTS,
    TAPE,
)
from alphaops.tables.recorded import (
    IMPORTS,
    RECORDED_BOOKS,
    RECORDED_MARKETS,
    RECORDED_PAYOUTS,
    RECORDED_PRINTS,
    RECORDED_SPANS,
)
from alphaops.tables.table import Table
from alphaops.units import HOUR
from alphaops_resources.lake import Lake
from alphaops_resources.manifest import Entry, Manifest

_WHOLE = "all"
ALWAYS = range(1 << 62)


def _rebuild_whole(lake: Lake, table: Table, sources: Sequence[Table], build: Callable[..., pl.DataFrame]) -> None:
    with lake.lock(table.name), lake.commit() as commit:
        manifest = lake.manifest()
        inputs = digest([[entry.digest for entry in manifest.entries(source.name)] for source in sources])
        if not _is_current(manifest, table, _WHOLE, inputs):
            frames = (lake.read(source, manifest.entries(source.name)) for source in sources)
            commit.put(table, _WHOLE, build(*frames), inputs)


def _is_current(manifest: Manifest, table: Table, part: str, inputs: str) -> bool:
    entry = manifest.entry(table.name, part)
    return entry is not None and entry.inputs == inputs


def refresh_markets(lake: Lake) -> None:
    _rebuild_whole(lake, MARKETS, [RECORDED_MARKETS], catalog.merge)
    _rebuild_whole(lake, FEE_RATES, [RECORDED_MARKETS], fee_rates.stated)


def refresh_settlements(lake: Lake) -> None:
    sources = [RECORDED_PAYOUTS, MARKETS]
    _rebuild_whole(
        lake, SETTLEMENTS, sources, lambda claims, markets: settlement.settle(claims, catalog.tokens(markets))
    )


def refresh_coverage(lake: Lake) -> None:
    sources = [RECORDED_SPANS, MARKETS]
    _rebuild_whole(lake, COVERAGE, sources, lambda spans, markets: coverage.build(spans, catalog.tokens(markets)))


def refresh_tape(lake: Lake, within: range = ALWAYS) -> list[int]:
    """Gives the start of each day that was rebuilt."""
    return _rebuild_periods(lake, TAPE, RECORDED_PRINTS, tape.build, within)


def refresh_books(lake: Lake, within: range = ALWAYS) -> list[int]:
    """Gives the start of each hour that was rebuilt."""
    return _rebuild_periods(lake, BOOK_EVENTS, RECORDED_BOOKS, books.events, within)


def _rebuild_periods(
    lake: Lake,
    table: Table,
    source: Table,
    build: Callable[[list[pl.DataFrame], pl.DataFrame], pl.DataFrame],
    within: range,
) -> list[int]:
    rebuilt = []
    with lake.lock(table.name), lake.commit() as commit:
        manifest = lake.manifest()
        tokens = catalog.tokens(lake.read(MARKETS, manifest.entries(MARKETS.name)))
        # Where files overlap, the one that starts later has the last word, whichever was imported first.
        imports = lake.read(IMPORTS, manifest.entries(IMPORTS.name)).sort("start_ts", "end_ts", "import_id")
        rank = {import_id: place for place, import_id in enumerate(imports["import_id"])}
        files: dict[int, list[tuple[str, Entry]]] = defaultdict(list)
        for entry in manifest.entries(source.name):
            import_id, period = entry.part.split("/")
            files[int(period)].append((import_id, entry))
        placings: dict[str, str] = {}
        for start in sorted(start for start in files if start in within):
            ordered = sorted(files[start], key=lambda file: rank[file[0]])
            for import_id in {import_id for import_id, _ in ordered} - placings.keys():
                placings[import_id] = _placing(lake, manifest, import_id, tokens)
            inputs = digest([(entry.digest, placings[import_id]) for import_id, entry in ordered])
            if not _is_current(manifest, table, str(start), inputs):
                commit.put(
                    table, str(start), build([lake.read(source, [entry]) for _, entry in ordered], tokens), inputs
                )
                rebuilt.append(start)
        commit.dropped += [entry for entry in manifest.entries(table.name) if int(entry.part) not in files]
    return rebuilt


def _placing(lake: Lake, manifest: Manifest, import_id: str, tokens: pl.DataFrame) -> str:
    """Hashes where one file's tokens belong, so that other markets' metadata leaves its periods alone."""
    spans = lake.read(RECORDED_SPANS, manifest.entries(RECORDED_SPANS.name, import_id))
    return digest(tokens.filter(pl.col("token_id").is_in(spans["token_id"].implode())).rows())


def refresh_book_top(lake: Lake) -> None:
    """The ordered pass. A late hour is carried forward only until the closing books are the same again."""
    with lake.lock(BOOK_TOP.name), lake.commit() as commit:
        manifest = lake.manifest()
        spans = coverage.book_spans(lake.read(COVERAGE, manifest.entries(COVERAGE.name)))
        # The end of a market's last span is where its data ends, which is no change of its book.
        gaps = books.gaps(spans.filter(pl.col("end_ts") < pl.col("end_ts").max().over("market_id")))
        hours = {int(entry.part) for entry in manifest.entries(BOOK_EVENTS.name)} | set(gaps["ts"] // HOUR * HOUR)
        close: list[Entry] = []
        for start in sorted(hours):
            part, last = str(start), start + HOUR - 1
            events = [entry] if (entry := manifest.entry(BOOK_EVENTS.name, part)) else []
            own_gaps = gaps.filter(pl.col("ts").is_between(start, last))
            carried = spans.filter(pl.col("start_ts") <= last, pl.col("end_ts") >= last)["market_id"]
            inputs = digest([entry.digest for entry in close + events], own_gaps.rows(), carried.to_list())
            if _is_current(manifest, BOOK_CLOSES, part, inputs):
                close = [manifest.tables[BOOK_CLOSES.name][part]]
                continue
            messages = books.in_order(lake.read(BOOK_CLOSES, close), own_gaps, lake.read(BOOK_EVENTS, events))
            hour = books.rebuild_hour(start, messages)
            commit.put(BOOK_TOP, part, hour.top, inputs)
            commit.put(BOOK_STATES, part, hour.states, inputs)
            still_watched = hour.close.filter(pl.col("market_id").is_in(carried.implode()))
            close = [commit.put(BOOK_CLOSES, part, still_watched, inputs)]
        for table in (BOOK_TOP, BOOK_STATES, BOOK_CLOSES):
            commit.dropped += [entry for entry in manifest.entries(table.name) if int(entry.part) not in hours]


def unplaced_tokens(lake: Lake) -> int:
    """How many recorded tokens have no known market yet."""
    placed = catalog.place(lake.read(RECORDED_SPANS), catalog.tokens(lake.read(MARKETS)))
    return placed.filter(pl.col("market_id").is_null())["token_id"].n_unique()
