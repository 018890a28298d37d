"""Seeded data, written in the real wire formats."""

# Synthetic condition ids spell this out, so that a home of real data can refuse them.
MARKET_ID_PREFIX = "0x" + b"synthetic".hex()
