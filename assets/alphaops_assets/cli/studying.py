"""Commands that register and run studies."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from alphaops.bench.study import Study, checked_name, name_from, parse_value, read_programs, read_study
from alphaops.errors import BadInput
from alphaops.market.episodes import Selection
from alphaops.replay.profile import Execution
from alphaops.report import findings
from alphaops.synthetic.venue import demo_files
from alphaops.userfiles import validate
from alphaops_assets import partitions
from alphaops_assets.cli import reading, terminal
from alphaops_assets.cli.importing import launch_import
from alphaops_assets.cli.launching import Launcher, launcher
from alphaops_resources import estimates, studies, warehouse
from alphaops_resources.home import Home, write_atomically
from alphaops_resources.lake import Lake, other_kind
from alphaops_resources.reports import report_path
from alphaops_resources.settings import read_settings

_DEMO_SEED = 1
_LISTED_PROGRAMS = 20
_REPLAYS = """
    SELECT policy, CASE WHEN market_id LIKE '0x%' THEN coalesce(slug, market_id[:10]) ELSE market_id END AS market,
        state, n_orders AS orders, n_fills AS fills, fees::DECIMAL(38,2) AS fees, net_pnl::DECIMAL(38,2) AS net_pnl,
        settled_pnl::DECIMAL(38,2) AS settled_pnl
    FROM replays LEFT JOIN markets USING (market_id) WHERE study = $1 ORDER BY ALL
"""
_REASONS = """
    SELECT policy, state, first(reason ORDER BY market_id) AS reason, count(DISTINCT reason) > 1 AS varies,
        count(*) AS n
    FROM replays WHERE study = $1 AND reason IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
_WINDOWS = """
    SELECT count(*) FILTER (epoch(end_ts) - epoch(start_ts) < $2 - 0.002) AS n_short, count(*) AS n,
        strftime(min(start_ts), '%Y-%m-%d %H:%M:%S') AS first, strftime(max(end_ts), '%Y-%m-%d %H:%M:%S') AS last
    FROM episodes WHERE study = $1
"""


def assignments(option: str, given: Sequence[str] | None) -> dict[str, Any]:
    values = {}
    for text in given or ():
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise BadInput(f"{option} takes KEY=VALUE, not {text!r}")
        values[key.strip()] = parse_value(value.strip())
    return values


def own_study(
    paths: Sequence[Path],
    name: str | None,
    episodes: dict[str, Any],
    execution: dict[str, Any],
    params: dict[str, Any],
    trusted: bool,
) -> Study:
    try:
        name = checked_name(name) if name else name_from([path.stem for path in paths])
    except ValueError as error:
        raise BadInput(f"--name: {error}") from None
    return Study(
        name=name,
        policies=read_programs(paths, trusted),
        episodes=validate(episodes, Selection, "the episode's options"),
        execution=validate(execution, Execution, "--engine, --profile or --set"),
        params=params,
        trusted=trusted,
        follows_data=True,
    )


def _register(running: Launcher, home: Home, study: Study) -> None:
    studies.register(Lake(home), study)
    partitions.add_pairs(running.instance, study.pairs())


def _preflight(home: Home, study: Study, refresh: bool, origin: Path | None, calls: bool = False) -> estimates.Estimate:
    """Finds bad input before anything is stored or paid for."""
    if not home.lake.is_dir():
        raise BadInput(warehouse.no_home(home))
    read_settings(home)
    try:
        estimate = estimates.estimate(Lake(home), study, refresh)
        if calls:
            estimate.require_keys()
        return estimate
    except BadInput as error:
        raise BadInput(f"{origin}: {error}" if origin else str(error)) from None


def _launch(running: Launcher, home: Home, study: Study, refresh: bool = False, workers: int | None = None) -> None:
    _register(running, home, study)
    named = {"study": study.name}
    replaying = named | {"workers": workers}
    ops = {"episodes": named | {"refresh": refresh}, "own_replays": replaying, "metrics": named, "report": named}
    if not study.pairs():
        running.run("replay_programs", ops)
    ops |= {"tasks": named, "candidates": named, "verdicts": named, "replays": replaying}
    for tags in running.ranges(study.pairs()):
        running.run("run_study", ops, tags)
        ops["episodes"] = named


def replay(home: Home, study: Study, workers: int | None) -> None:
    _preflight(home, study, False, None)
    [minutes] = study.episodes.minutes
    with launcher(home) as running:
        _launch(running, home, study, workers=workers)
    with warehouse.connect(home) as connection:
        reading.show(connection.execute(_REPLAYS, [study.name]), null="-")
        terminal.say()
        windows = warehouse.rows(connection, _WINDOWS, study.name, minutes * 60)[0]
        for row in warehouse.rows(connection, _REASONS, study.name):
            share = f" in {row['n']} of {windows['n']}" * (row["n"] < windows["n"])
            terminal.say(f"{row['policy']} is {row['state']}{share}{', for one' * row['varies']}: {row['reason']}")
    terminal.say("Episodes: {n}, between {first} and {last} UTC.".format(**windows))
    if windows["n_short"]:
        terminal.say(f"The data is shorter than {minutes:g} minutes, so {windows['n_short']} were cut to fit.")
    terminal.say(f"Report: {report_path(home, study.name)}")


def run(home: Home, path: Path, refresh: bool) -> None:
    study = read_study(path)
    _preflight(home, study, refresh, path, calls=True)
    with launcher(home) as running:
        _launch(running, home, study, refresh)
    _show_findings(home, study)


def dry_run(home: Home, path: Path, refresh: bool) -> None:
    study = read_study(path)
    estimate = _preflight(home, study, refresh, path)
    terminal.say(f"Slots: {estimate.n_slots:,} ({study.n_programs():,} programs on {estimate.n_episodes:,} episodes)")
    terminal.say(f"Disk: about {estimate.megabytes:,.0f} MB")
    if estimate.calls:
        rows = [
            (c.model.name, c.n_calls, c.n_stored, "no prices" if c.most_cost is None else c.most_cost)
            for c in estimate.calls
        ]
        terminal.table(["model", "calls to make", "replies stored", "most it can cost"], rows)


def add(home: Home, path: Path) -> None:
    study = read_study(path)
    with launcher(home) as running:
        _register(running, home, study)
        running.run("list_studies", {})
    job = "run_study" if study.pairs() else "replay_programs"
    terminal.say(f"Registered {study.name}. In `alphaops ui`, materialize the job {job}.")


def report(home: Home, name: str | None) -> None:
    if not home.lake.is_dir():
        raise BadInput(warehouse.no_home(home))
    lake = Lake(home)
    names = [study.name for study in studies.registered(lake, name) if study.name in lake.manifest().latest_revisions()]
    if name and not names:
        raise BadInput(f"the study {name} has not been run yet")
    with launcher(home) as running:
        running.run("write_reports", {"report": {"study": name}})
    for page in names if name else [None, *names]:
        terminal.say(str(report_path(home, page)))


def demo(home: Home) -> None:
    if Lake(home).manifest().synthetic is False:
        raise BadInput(other_kind(home, synthetic=True))
    folder = home.path / "demo"
    with launcher(home) as running:
        terminal.complain("Writing a synthetic venue's recordings")
        for name, content in demo_files(_DEMO_SEED).items():
            # The next steps invite the user to edit the study and the program.
            if name.startswith("venue/") or not (folder / name).exists():
                write_atomically(folder / name, content)
        launch_import(running, [folder / "venue"], None)
        study = read_study(folder / "study.toml")
        _launch(running, home, study)
    terminal.say("\nThe data is synthetic.")
    _show_findings(home, study)
    where, quoter = terminal.shell_path(home.path), terminal.shell_path(folder / "quoter.py")
    command = terminal.command_name()
    terminal.say("\nNext:")
    terminal.say(f'  {command} sql "select repetition, verdict, reason from verdicts" --home {where}')
    terminal.say(f"  {command} replay {quoter} --profile strict --home {where}")
    terminal.say(f"  {command} ui --home {where}")


def _show_findings(home: Home, study: Study) -> None:
    with warehouse.connect(home) as connection:
        found = findings.find(partial(warehouse.rows, connection), study.name)
    for sentence in findings.answer(found):
        terminal.say(sentence)
    terminal.say()
    if len(found.programs) <= _LISTED_PROGRAMS:
        rows = [(row["policy"], row["verdict"], *_returns(row)) for row in found.programs]
        terminal.table(["program", "verdict", "evaluated", "net ROI", "settled ROI"], rows, "-")
    else:
        terminal.table(
            ["model", "evaluated", "net ROI", "settled ROI"], [(r["model"], *_returns(r)) for r in found.models]
        )
    terminal.say("\nReplays: " + ", ".join(f"{state['n']:,} {state['state']}" for state in found.states))
    terminal.say(f"Report: {report_path(home, study.name)}")
    if found.study["state"] == "outdated":
        terminal.say(f"The study is outdated: {found.study['reason']}. --refresh writes a new revision.")
    if found.study["state"] == "pending":
        raise terminal.Failed(f"pending are {found.study['reason']}. Run it again to retry them.")


def _returns(row: dict[str, Any]) -> tuple[str, str, str]:
    net, settled = row["net_roi"], row["settled_roi"]
    return (
        f"{net['n_eligible']} of {net['n_planned']}",
        findings.percent(net["value"]),
        findings.percent(settled["value"]),
    )
