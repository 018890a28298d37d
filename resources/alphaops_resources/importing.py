"""Stores users' files in the lake by content hash. One import is one commit: all of its files, or none."""

import gzip
import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from alphaops.errors import BadInput
from alphaops.formats import detect
from alphaops.formats.recording import Damaged, Recording, Unrecognised
from alphaops.formats.table_map import TableMap
from alphaops.formats.values import label
from alphaops.hashing import digest
from alphaops.synthetic import MARKET_ID_PREFIX
from alphaops.tables.market import QUARANTINE
from alphaops.tables.recorded import (
    IMPORTS,
    RECORDED_BOOKS,
    RECORDED_MARKETS,
    RECORDED_PAYOUTS,
    RECORDED_PRINTS,
    RECORDED_SPANS,
)
from alphaops.units import DAY, HOUR
from alphaops.userfiles import read_toml
from alphaops_resources.lake import Commit, Lake, other_kind
from alphaops_resources.manifest import Manifest

log = logging.getLogger("alphaops")

_BYTES_WORTH_A_WORD = 8 << 20
# These tables have a part for each file and period, named import_id/period; the others, one named import_id.
PERIODS = {RECORDED_BOOKS: HOUR, RECORDED_PRINTS: DAY}


class Imported(NamedTuple):
    path: Path
    # imported, unchanged, replaced (read again with another map) or skipped (in a folder, and not a format of ours)
    status: str
    # Its row of `imports`, or for a skipped file the reason.
    row: dict[str, Any]


def import_files(lake: Lake, paths: Sequence[Path], map_path: Path | None) -> list[Imported]:
    table_map = read_toml(map_path, TableMap) if map_path else None
    manifest = lake.manifest()
    results: list[Imported] = []
    with lake.commit() as commit:
        for path, named in _files(paths, skip=[lake.home.lake, lake.home.dagster, lake.home.path / "locks", map_path]):
            try:
                results.append(_import_file(lake, manifest, commit, path, table_map, results))
            except (Unrecognised, Damaged) as error:
                if named or isinstance(error, Damaged):
                    raise BadInput(f"{path}: {error}") from None
                results.append(Imported(path, "skipped", {"reason": str(error)}))
        if all(result.status == "skipped" for result in results):
            causes = "".join(f"\n{result.path}: {result.row['reason']}" for result in results[:5])
            raise BadInput(f"{', '.join(map(str, paths))}: nothing to import{causes}")
    return results


def _files(paths: Sequence[Path], skip: list[Path | None]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it rather than its folder."""
    own = [path.resolve() for path in skip if path]
    for path in paths:
        if not path.is_dir():
            yield path, True
            continue
        for inner in sorted(path.rglob("*")):
            hidden = any(name.startswith(".") for name in inner.relative_to(path).parts)
            if inner.is_file() and not hidden and not any(map(inner.resolve().is_relative_to, own)):
                yield inner, False


def _import_file(
    lake: Lake, manifest: Manifest, commit: Commit, path: Path, table_map: TableMap | None, earlier: list[Imported]
) -> Imported:
    content = detect.content_of(path)
    import_id = "0x" + hashlib.sha256(content).hexdigest()
    map_json = table_map.model_dump_json(exclude_unset=True) if table_map else ""
    for result in earlier:
        if result.row.get("import_id") == import_id:
            return Imported(path, "unchanged", result.row)
    stored = manifest.entry(IMPORTS.name, import_id)
    if stored and (table_map is None or stored.inputs == digest(map_json)):
        return Imported(path, "unchanged", lake.read(IMPORTS, [stored]).row(0, named=True))

    if len(content) >= _BYTES_WORTH_A_WORD:
        log.info("Reading %s", path.name)
    name = label(path.name) or ""
    recording = detect.read(content, name, table_map)
    for synthetic in _kinds(recording):
        if {manifest.synthetic, commit.synthetic} - {None, synthetic}:
            raise Damaged(other_kind(lake.home, synthetic))
        commit.synthetic = synthetic
    for table, frame in recording.frames.items():
        commit.dropped += manifest.entries(table.name, import_id)
        if table in PERIODS:
            for (period,), rows in frame.group_by(pl.col("ts") // PERIODS[table] * PERIODS[table]):
                commit.put(table, f"{import_id}/{period}", rows)
        elif len(frame):
            commit.put(table, import_id, frame)
    row = {"import_id": import_id, "name": name, **_summary(recording)}
    commit.put(IMPORTS, import_id, IMPORTS.frame([row]), inputs=digest(map_json))
    # With the file and its map, a later release can read more of it than this one did.
    if not stored:
        commit.put_file("originals", import_id, ".gz", gzip.compress(content, compresslevel=1, mtime=0))
    if map_json:
        commit.put_file("maps", import_id, ".json", map_json.encode())
    return Imported(path, "replaced" if stored else "imported", row)


def _kinds(recording: Recording) -> list[bool]:
    """Whether it has real markets (False) and synthetic ones (True). Rows that name only a token are taken as real."""
    named = pl.concat(
        recording.frames[table]["market_id"] for table in (RECORDED_SPANS, RECORDED_MARKETS, RECORDED_PAYOUTS)
    )
    if named.is_empty():
        return []
    return named.drop_nulls().str.starts_with(MARKET_ID_PREFIX).unique().sort().to_list() or [False]


def _summary(recording: Recording) -> dict[str, Any]:
    frames = recording.frames
    return {
        "format": recording.format,
        "n_book_rows": (frames[RECORDED_BOOKS]["kind"] != "level").sum(),
        "n_prints": len(frames[RECORDED_PRINTS]),
        "n_markets": frames[RECORDED_MARKETS]["market_id"].n_unique(),
        "n_payouts": frames[RECORDED_PAYOUTS]["market_id"].n_unique(),
        "n_quarantined": len(frames[QUARANTINE]),
        "start_ts": frames[RECORDED_SPANS]["start_ts"].min(),
        "end_ts": frames[RECORDED_SPANS]["end_ts"].max(),
    }
