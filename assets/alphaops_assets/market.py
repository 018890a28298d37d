"""The lake: imported files, and the market's history built from them."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from alphaops.tables.market import BOOK_EVENTS, BOOK_TOP, COVERAGE, MARKETS, SETTLEMENTS, TAPE
from alphaops.tables.recorded import IMPORTS
from alphaops.tables.table import Table
from alphaops.times import to_datetime
from alphaops_assets import partitions
from alphaops_assets.metadata import columns, summary
from alphaops_resources import market_data
from alphaops_resources.dagster_resource import HomeResource
from alphaops_resources.importing import import_files
from alphaops_resources.lake import Lake
from alphaops_resources.manifest import Entry

Result = dg.MaterializeResult[None]


class ImportConfig(dg.Config):
    paths: list[str] = Field([], description="Files or folders to import.")
    map: str | None = Field(None, description="A map file that names the columns of your own table.")


def _periods(lake: Lake, table: Table, within: range) -> list[Entry]:
    return [entry for entry in lake.manifest().entries(table.name) if int(entry.part) in within]


@dg.asset(group_name="lake", metadata=columns(IMPORTS))
def imports(context: dg.AssetExecutionContext, config: ImportConfig, home: HomeResource) -> Result:
    """One row per imported file, stored by content hash. It also refreshes the days and hours that the files touch."""
    lake = home.lake
    paths, map_path = [Path(path) for path in config.paths], Path(config.map) if config.map else None
    files = import_files(lake, paths, map_path) if paths else []
    market_data.refresh_markets(lake)
    for asset, table, periods, rebuilt in (
        ("tape", TAPE, partitions.DAYS, market_data.refresh_tape(lake)),
        ("books", BOOK_EVENTS, partitions.HOURS, market_data.refresh_books(lake)),
    ):
        for start in rebuilt:
            metadata = summary(lake, table, _periods(lake, table, range(start, start + 1)))
            key = to_datetime(start).strftime(periods.fmt)
            context.log_event(dg.AssetMaterialization(asset, partition=key, metadata=metadata))
    listed = [{"path": str(file.path), "status": file.status, **file.row} for file in files]
    return Result(metadata=summary(lake, IMPORTS, files=dg.MetadataValue.json(listed)))


@dg.asset(group_name="lake", deps=[imports], metadata=columns(MARKETS))
def markets(home: HomeResource) -> Result:
    """One row per binary market, merged from Gamma, the CLOB, the feed and users' maps."""
    market_data.refresh_markets(home.lake)
    return Result(metadata=summary(home.lake, MARKETS, unplaced_tokens=market_data.unplaced_tokens(home.lake)))


@dg.asset(group_name="lake", deps=[imports, markets], metadata=columns(SETTLEMENTS))
def settlements(home: HomeResource) -> Result:
    """One row per market with payout evidence. An unsettled market has no row."""
    market_data.refresh_settlements(home.lake)
    return Result(metadata=summary(home.lake, SETTLEMENTS))


@dg.asset(
    group_name="lake",
    deps=[imports, markets],
    partitions_def=partitions.DAYS,
    backfill_policy=dg.BackfillPolicy.multi_run(31),
    metadata=columns(TAPE),
)
def tape(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """One row per print, from the aggressor's side, counted once."""
    window = partitions.window(context)
    market_data.refresh_tape(home.lake, window)
    return Result(metadata=summary(home.lake, TAPE, _periods(home.lake, TAPE, window)))


@dg.asset(
    group_name="lake",
    deps=[imports, markets],
    partitions_def=partitions.HOURS,
    backfill_policy=dg.BackfillPolicy.multi_run(24),
    metadata=columns(BOOK_EVENTS),
)
def books(context: dg.AssetExecutionContext, home: HomeResource) -> Result:
    """One row per book message on the YES axis. Each hour stands alone, so hours can be built in any order."""
    window = partitions.window(context)
    market_data.refresh_books(home.lake, window)
    return Result(metadata=summary(home.lake, BOOK_EVENTS, _periods(home.lake, BOOK_EVENTS, window)))


@dg.asset(group_name="lake", deps=[tape, books, markets], metadata=columns(COVERAGE))
def coverage(home: HomeResource) -> Result:
    """One row per interval for which a source did, or did not, watch a market."""
    market_data.refresh_coverage(home.lake)
    return Result(metadata=summary(home.lake, COVERAGE))


@dg.asset(group_name="lake", deps=[books, coverage], metadata=columns(BOOK_TOP))
def book_top(home: HomeResource) -> Result:
    """One row per change of a market's best levels, from books carried forward hour by hour."""
    market_data.refresh_book_top(home.lake)
    return Result(metadata=summary(home.lake, BOOK_TOP))
