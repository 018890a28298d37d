"""Chooses episodes from the lake and reads their rows."""

import polars as pl

from alphaops.bench.study import FrozenEpisode
from alphaops.market.episodes import Episode, EpisodeRows, Evidence, Selection, rows_of, select
from alphaops.tables.market import (
    BOOK_CLOSES,
    BOOK_EVENTS,
    BOOK_STATES,
    COVERAGE,
    FEE_RATES,
    MARKETS,
    SETTLEMENTS,
    TAPE,
)
from alphaops.tables.recorded import RECORDED_TICKS
from alphaops_resources.lake import Lake
from alphaops_resources.manifest import Manifest

Files = dict[str, list[str]]


def choose(lake: Lake, selection: Selection) -> list[tuple[Episode, Files]]:
    manifest = lake.manifest()
    tables = (MARKETS, SETTLEMENTS, COVERAGE, BOOK_STATES, RECORDED_TICKS, FEE_RATES)
    evidence = Evidence(*(lake.read(table, manifest.entries(table.name)) for table in tables))
    return [(episode, _files(manifest, episode)) for episode in select(selection, evidence)]


def _files(manifest: Manifest, episode: Episode) -> Files:
    """Picked by the manifest's time ranges: opening every file of a table would cost more than the replay."""
    first, last = episode.window
    closes = [entry for entry in manifest.entries(BOOK_CLOSES.name) if int(entry.part) < first]
    files = {BOOK_CLOSES.name: [entry.path for entry in closes[-1:] if entry.path]}
    for table in (BOOK_EVENTS, TAPE):
        files[table.name] = [
            entry.path
            for entry in manifest.entries(table.name)
            if entry.path and (entry.start_ts or 0) <= last and (entry.end_ts or 0) >= first
        ]
    return files


def read_rows(lake: Lake, episode: Episode, files: Files) -> EpisodeRows:
    market = pl.col("market_id") == episode.market_id
    during = pl.col("ts").is_between(*episode.window)
    close = lake.scan(BOOK_CLOSES, files[BOOK_CLOSES.name]).filter(market)
    events, tape = (lake.scan(table, files[table.name]).filter(market, during) for table in (BOOK_EVENTS, TAPE))
    return rows_of(episode, *pl.collect_all([close, events, tape]))


def freeze(lake: Lake, selection: Selection) -> list[FrozenEpisode]:
    return [
        FrozenEpisode(episode=episode, rows_digest=read_rows(lake, episode, files).digest(), files=files)
        for episode, files in choose(lake, selection)
    ]


def what_changed(lake: Lake, selection: Selection, frozen: list[FrozenEpisode]) -> str | None:
    """How the same selection would differ today, if it would."""
    now = choose(lake, selection)
    if [episode.episode_id for episode, _ in now] != [old.episode.episode_id for old in frozen]:
        return "newer data gives other episodes"
    for (episode, files), old in zip(now, frozen, strict=True):
        if episode != old.episode:
            return f"newer metadata, payout or coverage for {episode.market_id}"
        if files != old.files and read_rows(lake, episode, files).digest() != old.rows_digest:
            return f"newer books or trades for {episode.market_id}"
    return None
