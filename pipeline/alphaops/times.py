"""Between epoch milliseconds and the calendar."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_ms(moment: datetime) -> int:
    """A time without a zone is taken as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


# The times that any input may have.
FIRST_MS = to_ms(datetime(2020, 1, 1, tzinfo=UTC))
LAST_MS = to_ms(datetime(2100, 1, 1, tzinfo=UTC))


def to_datetime(ts: int) -> datetime:
    return _EPOCH + ts * _MILLISECOND


def clock(ts: int) -> str:
    return f"{to_datetime(ts):%Y-%m-%d %H:%M:%S}"
