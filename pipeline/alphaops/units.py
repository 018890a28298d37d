"""Prices, shares and cash are integers in millionths; times are milliseconds since the epoch, UTC."""

ONE = 1_000_000

SECOND = 1_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

YES, NO = 0, 1
OUTCOMES = ("YES", "NO")


def millionths(value: float) -> int:
    return round(value * ONE)


def plain(amount: int) -> str:
    """An amount in millionths as the shortest exact decimal."""
    whole, part = divmod(abs(amount), ONE)
    return f"{'-' if amount < 0 else ''}{whole}.{part:06d}".rstrip("0").rstrip(".")
