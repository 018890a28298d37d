"""Between epoch milliseconds and the calendar."""

import re
from datetime import UTC, date, datetime, time, timedelta

from alphaops.errors import BadInput

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_ms(moment: datetime) -> int:
    """A time without a zone is taken as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


# The times that any input may have.
FIRST_MS = to_ms(datetime(2020, 1, 1, tzinfo=UTC))
LAST_MS = to_ms(datetime(2100, 1, 1, tzinfo=UTC))
ALWAYS = range(1 << 62)


def to_datetime(ts: int) -> datetime:
    return _EPOCH + ts * _MILLISECOND


def days(first: date | None, last: date | None) -> range:
    """The times of these UTC days, both included. An absent end is open."""
    start = to_ms(datetime.combine(first, time())) if first else ALWAYS.start
    return range(start, to_ms(datetime.combine(last, time.max)) + 1 if last else ALWAYS.stop)


def parse_day(text: str, origin: str) -> date:
    """Only with the year first, since 06/07/2026 is two different days."""
    try:
        year, month, day = map(int, re.split(r"[-/.]", text.strip()))
        if year >= 2020:
            return date(year, month, day)
    except (ValueError, OverflowError):
        pass
    raise BadInput(f"{origin}: {text!r} is not a day from 2020 on; write it year first, as 2026-06-01")


def now() -> int:
    return to_ms(datetime.now(UTC))


def day_of(ts: int) -> str:
    return f"{to_datetime(ts):%Y-%m-%d}"


def clock(ts: int) -> str:
    return f"{to_datetime(ts):%Y-%m-%d %H:%M:%S}"
