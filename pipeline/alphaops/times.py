"""Between epoch milliseconds and the calendar."""

from datetime import UTC, date, datetime, time, timedelta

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


def now() -> int:
    return to_ms(datetime.now(UTC))


def clock(ts: int) -> str:
    return f"{to_datetime(ts):%Y-%m-%d %H:%M:%S}"
