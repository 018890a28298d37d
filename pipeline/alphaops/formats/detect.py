"""Tells a file's format from its content, and reads it."""

import gzip
import zlib
from itertools import islice
from pathlib import Path

from alphaops.formats import json_records, mapped_table, table_cells, venue_json
from alphaops.formats.recording import Collector, Damaged, Recording, Unrecognised
from alphaops.formats.table_map import TableMap
from alphaops.userfiles import decode

# A file is read whole. An hour of one busy market is about 1 GiB.
MAX_BYTES = 2 << 30
_NEEDS_MAP = "a CSV or Parquet table needs --map with [columns]"


def content_of(path: Path) -> bytes:
    """The file's bytes, decompressed if it is gzipped."""
    try:
        with path.open("rb") as file:
            content = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Damaged(f"the gzip file is cut off or damaged: {error}") from None
    except OSError as error:
        raise Damaged(str(error.strerror)) from None
    if len(content) > MAX_BYTES:
        raise Damaged(f"it holds more than {MAX_BYTES >> 30} GiB; split it by lines, since consecutive files join")
    return content


def read(content: bytes, file_name: str, table_map: TableMap | None) -> Recording:
    out = Collector(file_name)
    for market in table_map.markets if table_map else ():
        market.record(out)
    wanted = table_map.columns.named() if table_map and table_map.columns else None

    if content.startswith(b"PAR1"):
        if not content.endswith(b"PAR1"):
            raise Damaged("the Parquet file is cut off")
        if not (table_map and wanted):
            raise Unrecognised(_NEEDS_MAP)
        return mapped_table.read(table_cells.from_parquet(content, wanted), table_map, out)

    text = decode(content)
    if text is None or "\0" in text[:4096]:
        raise Unrecognised("it is neither text nor Parquet")
    if not text or text.isspace():
        raise Damaged("the file is empty")
    if not json_records.looks_like_json(text):
        if not (table_map and wanted):
            raise Unrecognised(f"it is not the venue's JSON, and {_NEEDS_MAP}")
        return mapped_table.read(table_cells.from_csv(text, wanted, out), table_map, out)
    if table_map and wanted and _is_users_table(text, wanted):
        return mapped_table.read(table_cells.from_json(json_records.records(text), wanted, out), table_map, out)
    return venue_json.read(json_records.records(text), out)


def _is_users_table(text: str, wanted: dict[str, str]) -> bool:
    """A flat table can borrow the feed's keys, so it is the venue's only if it reads so and lacks a mapped column."""
    first = list(islice(json_records.records(text), 1000))
    if any(isinstance(record.value, dict) and "price_changes" in record.value for record in first):
        return False
    try:
        table_cells.from_json(first, wanted, Collector(""))
    except (Unrecognised, Damaged):
        try:
            venue_json.read(first, Collector(""))
        except (Unrecognised, Damaged):
            return True
        return False
    return True
