"""Everything that Dagster loads, for the UI and the command line alike."""

import dagster as dg

from alphaops_assets import bench, market, results
from alphaops_assets.checks import SCHEMA_CHECKS
from alphaops_resources.dagster_resource import HomeResource

_select = dg.AssetSelection.assets
_PERIODS = _select(market.tape, market.position_events, market.books)
_PERIOD_CHECKS = dg.AssetSelection.checks_for_assets("tape", "position_events", "books")
_PUBLISH = _select(results.studies, results.warehouse)

JOBS = [
    dg.define_asset_job(
        "import_files",
        (dg.AssetSelection.groups("lake") - _PERIODS) | _PUBLISH | _PERIOD_CHECKS,
        description="Imports the files named under ops.imports.config, and brings the lake up to date.",
    ),
    dg.define_asset_job(
        "run_study",
        dg.AssetSelection.groups("benchmark", "results"),
        description="Generates, checks and replays a task and model for the registered studies that hold them.",
    ),
    dg.define_asset_job(
        "replay_programs",
        _select(bench.episodes, bench.own_replays) | dg.AssetSelection.groups("results"),
        description="Replays users' own programs.",
    ),
    dg.define_asset_job("list_studies", _PUBLISH, description="Publishes the state of every registered study."),
    dg.define_asset_job("write_reports", _PUBLISH | _select(results.report), description="Writes the HTML reports."),
]

defs = dg.Definitions(
    assets=dg.load_assets_from_modules([market, bench, results]),
    asset_checks=SCHEMA_CHECKS,
    jobs=JOBS,
    resources={"home": HomeResource()},
    # A step in a process of its own costs seconds, and replays have their own pool.
    executor=dg.in_process_executor,
)
