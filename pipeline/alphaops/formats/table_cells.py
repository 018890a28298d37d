"""Finds a map's columns in a CSV, Parquet or JSON Lines file. Cells keep their type; a CSV's are all text."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import polars as pl

from alphaops.errors import suggest
from alphaops.formats.json_records import Record
from alphaops.formats.recording import Collector, Damaged, Unrecognised

# The name of the column that says where each row stands in its file.
LOCATION = "location"
SEPARATORS = ",;\t|"
LINES_ABOVE_HEADER = 50


def _key(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def _found(wanted: Mapping[str, str], header: Iterable[str]) -> int:
    keys = set(map(_key, header))
    return sum(_key(name) in keys for name in wanted.values())


def _positions(wanted: Mapping[str, str], header: list[str]) -> dict[str, int]:
    keys = [_key(name) for name in header]
    positions = {}
    for role, name in wanted.items():
        if _key(name) not in keys:
            refusal = Damaged if 2 * _found(wanted, header) > len(wanted) else Unrecognised
            raise refusal(f"it has no column {name!r}, which the map gives as columns.{role}; {suggest(name, header)}")
        if keys.count(_key(name)) > 1 and header.count(name) != 1:
            raise Damaged(f"more than one of its columns is named {name!r}")
        positions[role] = header.index(name) if name in header else keys.index(_key(name))
    return positions


def from_parquet(content: bytes, wanted: Mapping[str, str]) -> pl.DataFrame:
    try:
        header = list(pl.read_parquet_schema(io.BytesIO(content)))
        names = {role: header[position] for role, position in _positions(wanted, header).items()}
        frame = pl.read_parquet(content, columns=list(dict.fromkeys(names.values())))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise Damaged(f"the Parquet file is cut off or damaged: {error}") from None
    location = pl.format("row {}", pl.int_range(1, pl.len() + 1)).alias(LOCATION)
    return frame.select(location, **{role: pl.nth(frame.columns.index(name)) for role, name in names.items()})


def from_csv(text: str, wanted: Mapping[str, str], out: Collector) -> pl.DataFrame:
    """The header is the first line, under any common separator, that has the most of the map's columns."""
    try:
        top = list(islice(io.StringIO(text, newline=None), LINES_ABOVE_HEADER))
        tries = [
            (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), number, separator)
            for number, line in enumerate(top, 1)
            for separator in SEPARATORS
        ]
        header, header_line, separator = max(tries, key=lambda attempt: _found(wanted, attempt[0]))
        positions = _positions(wanted, header)
        rows = list(_csv_rows(text, header, header_line, separator, list(positions.values()), out))
    except csv.Error as error:
        raise Damaged(f"the CSV is cut off or damaged: {error}") from None
    return _text_frame(rows, positions)


def _csv_rows(
    text: str, header: list[str], header_line: int, separator: str, positions: list[int], out: Collector
) -> Iterator[list[str | None]]:
    lines = islice(io.StringIO(text, newline=None), header_line, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    named = max(position for position, name in enumerate(header) if name.strip()) + 1
    short = None
    for cells in reader:
        if not "".join(cells).strip() or cells == header:
            continue
        location = f"line {header_line + reader.line_num}"
        short = location if len(cells) < named else None
        if short or "".join(cells[len(header) :]).strip():
            out.quarantine(
                location, f"has {len(cells)} cells where the header has {len(header)}", separator.join(cells)
            )
        else:
            yield [location, *(cells[position].strip() or None for position in positions)]
    if short and not text.endswith(("\n", "\r")):
        raise Damaged(f"the file is cut off in the middle of {short}")


def _flattened(value: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, item in value.items():
        flat |= _flattened(item, f"{prefix}{name}.") if isinstance(item, dict) else {_key(prefix + name): item}
    return flat


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return (value or "").strip().encode(errors="replace").decode() or None
    return json.dumps(value)


def from_json(records: Iterable[Record], wanted: Mapping[str, str], out: Collector) -> pl.DataFrame:
    """A nested field is named with dots."""
    keys = [_key(name) for name in wanted.values()]
    header: dict[str, None] = {}
    rows = []
    for record in records:
        if not isinstance(record.value, dict):
            out.quarantine(record.location, "not a JSON object", record.raw)
            continue
        flat = _flattened(record.value)
        header |= dict.fromkeys(flat)
        rows.append([record.location, *(_cell(flat.get(key)) for key in keys)])
    _positions(wanted, list(header))
    return _text_frame(rows, wanted)


def _text_frame(rows: list[list[str | None]], roles: Iterable[str]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=dict.fromkeys([LOCATION, *roles], pl.String), orient="row")
