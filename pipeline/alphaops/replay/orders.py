"""An order, and the journal's other entries."""

from typing import NamedTuple

from alphaops.units import ONE, OUTCOMES


class Order:
    """Buying NO at p is selling YES at 1 - p, so every order is also a bid at `bid` on `ladder`."""

    __slots__ = (
        "bid", "buys", "delayed", "id", "ladder", "outcome", "post_only", "price", "queue", "queue_at", "reason",
        "remaining", "reserved", "side", "size", "status", "tif", "ts",
    )  # fmt: skip

    def __init__(self, id: int, ts: int, outcome: int, side: str, price: int, size: int, tif: str, post_only: bool):
        self.id = id
        self.ts = ts
        self.outcome = outcome
        self.side = side
        self.price = price
        self.size = self.remaining = size
        self.tif = tif
        self.post_only = post_only
        self.buys = side == "BUY"
        self.ladder, self.bid = (outcome, price) if self.buys else (1 - outcome, ONE - price)
        self.status = "open"
        self.reason: str | None = None
        self.delayed = False
        # Cash for a purchase, shares for a sale.
        self.reserved = 0
        # History's shares ahead of it, counting the level's changes up to queue_at.
        self.queue = self.queue_at = 0

    def entry(self) -> "OrderEntry":
        filled = self.size - self.remaining
        terms = (OUTCOMES[self.outcome], self.side, self.price, self.size, self.tif, self.post_only)
        return (self.id, self.ts, *terms, filled, self.status, self.reason)


# The columns of the table `orders`.
OrderEntry = tuple[int, int, str, str, int, int, str, bool, int, str, str | None]


class Fill(NamedTuple):
    order_id: int
    ts: int
    outcome: str
    side: str
    price: int
    shares: int
    fee: int
    liquidity: str
    evidence: str


class Operation(NamedTuple):
    ts: int
    action: str
    size: int | None
    status: str
    reason: str | None
