"""What one file said, whatever its format."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from alphaops.tables.market import QUARANTINE
from alphaops.tables.recorded import (
    RECORDED_BOOKS,
    RECORDED_MARKETS,
    RECORDED_PAYOUTS,
    RECORDED_PRINTS,
    RECORDED_SPANS,
    RECORDED_TICKS,
)
from alphaops.tables.table import Table

TABLES = (
    RECORDED_BOOKS,
    RECORDED_PRINTS,
    RECORDED_TICKS,
    RECORDED_SPANS,
    RECORDED_MARKETS,
    RECORDED_PAYOUTS,
    QUARANTINE,
)
RAW_CHARACTERS = 2_000
_SUBJECT = ["token_id", "market_id", "outcome"]
_ROWS_PER_FRAME = 200_000


class Unrecognised(Exception):
    """The file is not in a format that we read. In a folder, such a file is passed over."""


class Damaged(Exception):
    """The file is in a known format but cannot be used."""


@dataclass(frozen=True)
class Recording:
    format: str
    frames: dict[Table, pl.DataFrame]


class Collector:
    """Gathers rows as tuples in their table's column order, and packs them into frames to bound memory."""

    def __init__(self, file_name: str) -> None:
        self.file_name = file_name
        self._rows: dict[Table, list[tuple[Any, ...]]] = {table: [] for table in TABLES}
        self._frames: dict[Table, list[pl.DataFrame]] = {table: [] for table in TABLES}

    def extend(self, table: Table, rows: list[tuple[Any, ...]]) -> None:
        self._rows[table] += rows
        if len(self._rows[table]) >= _ROWS_PER_FRAME:
            self._pack(table)

    def add(self, table: Table, **values: Any) -> None:
        self.extend(table, [tuple(values.get(name) for name in table.columns)])

    def add_frame(self, table: Table, frame: pl.DataFrame) -> None:
        self._frames[table].append(table.conform(frame))

    def quarantine(self, location: str, reason: str, raw: str) -> None:
        reason, raw = (text.encode(errors="replace").decode() for text in (reason, raw[:RAW_CHARACTERS]))
        self.add(QUARANTINE, source=self.file_name, location=location, reason=reason, raw=raw)

    def frame(self, table: Table) -> pl.DataFrame:
        self._pack(table)
        return pl.concat(self._frames[table])

    def cover(self, source: str, start_ts: int, end_ts: int) -> None:
        """A recording covers, for every market in it, the span from its first message to its last."""
        seen = pl.concat(self.frame(table).select(_SUBJECT) for table in (RECORDED_BOOKS, RECORDED_PRINTS))
        span = {"source": pl.lit(source), "start_ts": pl.lit(start_ts), "end_ts": pl.lit(end_ts)}
        self.add_frame(RECORDED_SPANS, seen.unique(maintain_order=True).with_columns(**span))

    def finish(self, format: str) -> Recording:
        return Recording(format, {table: self.frame(table) for table in TABLES})

    def _pack(self, table: Table) -> None:
        self._frames[table].append(pl.DataFrame(self._rows[table], schema=table.dtypes, orient="row"))
        self._rows[table] = []
