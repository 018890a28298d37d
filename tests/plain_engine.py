"""The depth engine as docs/execution.md tells it, one event at a time: the oracle for the fast one.

It imports nothing from alphaops and keeps no running totals that it can work out afresh.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from heapq import heappop, heappush
from itertools import count
from math import ceil, floor

from plain_book import ASK, BID, ONE, UNKNOWN, books, changes, opposite, pair, rank, yes_price

KEYS = ("feed_ms", "entry_ms", "cancel_ms", "taker_delay_ms", "depth_share", "queue_share", "cancel_credit")
PROFILES = {
    "strict": (250, 500, 300, 500, 0.5, 1, 0),
    "standard": (100, 200, 150, None, 1, 1, 0.25),
    "optimistic": (0, 0, 0, 0, 1, 0.5, 1),
    "instant": (0, 0, 0, 0, 1, 1, 0),
}
OTHER_KEYS = {"fee_rate": None, "fee_bps": None, "size_scale": 1, "through": "shown", "partial_books": False}
USUAL_FACTS = {
    "min_size": 5 * ONE,
    "fee_exponent": 1,
    "taker_delay_ms": None,
    "tick": None,
    "ticks": [],
    "yes_payout": None,
    "settled_at": None,
}


@cache
def exact(number):
    return Fraction(str(number))


def micro(number):
    return round(exact(number) * ONE)


@dataclass
class Order:
    id: int
    ts: int
    outcome: str
    side: str
    price: int
    size: int
    tif: str
    post_only: bool
    filled: int = 0
    status: str = "open"
    reason: str | None = None
    resting: bool = False
    queue: int = 0

    @property
    def left(self):
        return self.size - self.filled

    @property
    def book_side(self):
        return self.side if self.outcome == "YES" else opposite(self.side)

    def convert(self, price):
        """From the YES axis to the order's own outcome, or back."""
        return price if self.outcome == "YES" else ONE - price

    @property
    def limit(self):
        return self.convert(self.price)

    def accepts(self, price):
        """Whether it would trade at this price on the YES axis."""
        return price <= self.limit if self.book_side == BID else price >= self.limit

    def end(self, status, reason=None):
        self.status, self.reason = status, reason


class PlainEngine:
    """Replays `decisions` on a Scene. A decision is a list of actions, each a name and its keyword arguments."""

    def __init__(self, scene, decisions, profile="instant", **keys):
        self.facts = USUAL_FACTS | scene.facts
        self.keys = dict(zip(KEYS, PROFILES[profile], strict=True)) | OTHER_KEYS | keys
        self.prints = sorted(scene.prints, key=lambda trade: trade["ts"])
        self.history = books(scene.events, self.facts["spans"])
        self.hits, drops = pair(self.history, self.prints)
        self.cancelled_by_others = {(drop.ts, drop.side, drop.price): drop.size - drop.explained for drop in drops}

        self.now, self.book, self.taken = None, UNKNOWN, {}
        self.resolved = self.halted = False
        self.cash, self.held = self.facts["cash"], {"YES": 0, "NO": 0}
        self.orders, self.rested, self.fills, self.operations, self.views = [], [], [], [], []
        # Entries of time, place within that millisecond, number, function and arguments.
        self.agenda, self.numbers = [], count()
        self.state = self.net_pnl = self.settled_pnl = None
        if self._lacks_a_book():
            self.state = "input_unavailable"
        else:
            self._run(decisions)
            self._conclude()

    # Time

    PRINT, DEPTH, RESOLUTION, GAP, EXPIRY, END_OF_DELAY, ACTION = range(7)

    def _plan(self, ts, place, function, *arguments):
        heappush(self.agenda, (ts, place, next(self.numbers), function, arguments))

    def _run_until(self, ts):
        while self.agenda and self.agenda[0][0] <= ts:
            self.now, _, _, function, arguments = heappop(self.agenda)
            function(*arguments)
        self.now = ts

    def _run(self, decisions):
        for hit in sorted(self.hits, key=lambda hit: hit.side != BID):
            self._plan(hit.ts, self.PRINT, self._print, hit)
        for ts, book in self.history.items():
            self._plan(ts, self.DEPTH, self._depth, book)
            if book.state == "gap":
                self._plan(ts, self.GAP, self._close_all, "book_gap")
        if self.facts["settled_at"] is not None:
            self._plan(self.facts["settled_at"], self.RESOLUTION, self._resolve)

        for step, ts in enumerate(range(self.facts["start_ts"], self.facts["end_ts"], self.facts["every_ms"])):
            self._run_until(ts - self.keys["feed_ms"])
            self.views.append(self._view())
            if not self._send(ts, decisions[step] if step < len(decisions) else []):
                break
        self._run_until(self.facts["end_ts"])

    def _send(self, ts, actions):
        """Returns whether the policy goes on."""
        entry, cancel = self.keys["entry_ms"], self.keys["cancel_ms"]
        for name, arguments in actions:
            if name == "halt":
                self._plan(ts + max(entry, cancel), self.ACTION, self._halt)
                return False
            if name == "group":
                for side, terms in arguments["orders"]:
                    self._plan(ts + entry, self.ACTION, self._arrive, side.upper(), terms, arguments["all_or_none"])
            elif name in ("buy", "sell"):
                self._plan(ts + entry, self.ACTION, self._arrive, name.upper(), arguments, False)
            elif name == "cancel":
                self._plan(ts + cancel, self.ACTION, self._cancel, arguments["order_id"])
            elif name == "cancel_all":
                self._plan(ts + cancel, self.ACTION, self._cancel_all)
            else:
                self._plan(ts + entry, self.ACTION, self._operate, name, micro(arguments.get("size", 0)))
        return True

    def _lacks_a_book(self):
        start, end, settled_at = self.facts["start_ts"], self.facts["end_ts"], self.facts["settled_at"]
        end = end if settled_at is None else min(end, settled_at - 1)
        opening = [UNKNOWN, *(book for ts, book in self.history.items() if ts <= start)][-1]
        states = {opening.state, *(book.state for ts, book in self.history.items() if start < ts <= end)}
        return states == {"gap"} if self.keys["partial_books"] else states != {"valid"}

    # History

    def _print(self, hit):
        left = hit.size
        for order in self._makers(hit.side):
            if hit.price == order.limit:
                eaten = min(order.queue, left)
                order.queue -= eaten
                left -= self._make(order, left - eaten, "print")
            elif order.accepts(hit.price):
                left = max(0, left - self._make(order, order.left if self._full() else left, "through"))

    def _depth(self, book):
        differences, self.book = changes(self.book, book), book
        for side, price, _, new in differences:
            self.taken[side, price] = min(self.taken.get((side, price), 0), new)
            cancelled = self.cancelled_by_others.get((self.now, side, price), 0)
            credit = floor(cancelled * exact(self.keys["cancel_credit"]))
            for order in self._makers(side):
                if order.limit == price:
                    order.queue = max(0, min(order.queue - credit, new))
        for side in (ASK, BID):
            for price in [price for s, price, old, new in differences if s == side and new > old]:
                for order in self._makers(opposite(side)):
                    if order.accepts(price):
                        offered = self._offered(side, price)
                        filled = self._make(order, order.left if self._full() else offered, "quote")
                        self.taken[side, price] += min(filled, offered)

    def _resolve(self):
        self.resolved = True
        self._close_all("resolved")

    def _close_all(self, reason):
        for order in self._open():
            order.end("cancelled", reason)

    def _full(self):
        return self.keys["through"] == "full"

    def _offered(self, side, price):
        within_reach = floor(self.book.shown(side, price) * exact(self.keys["depth_share"]))
        return max(0, within_reach - self.taken.get((side, price), 0))

    def _tick(self):
        if stated := self.facts["ticks"]:
            return [stated[0][1], *(tick for ts, tick in stated if ts <= self.now)][-1]
        prices = {price for ts, book in self.history.items() if ts <= self.now for _, price in book.levels}
        usual = self.facts["tick"] or 10_000
        ticks = [usual, *(tick for tick in (1_000, 100) if tick < usual)]
        return next((tick for tick in ticks if all(price % tick == 0 for price in prices)), ticks[-1])

    # Orders

    def _open(self):
        return [order for order in self.orders if order.status == "open"]

    def _makers(self, side):
        """By price, then by the time at which they came to rest."""
        makers = [order for order in self.rested if order.status == "open" and order.book_side == side]
        return sorted(makers, key=lambda order: rank(side, order.limit))

    def _takeable(self, order):
        side = opposite(order.book_side)
        levels = [(price, self._offered(side, price)) for price in self.book.prices(side) if order.accepts(price)]
        return [(price, size) for price, size in levels if size]

    def _arrive(self, side, terms, all_or_none):
        size = floor(micro(terms["size"]) * exact(self.keys["size_scale"]))
        how = (terms.get("tif", "GTC"), terms.get("post_only", False))
        order = Order(len(self.orders) + 1, self.now, terms["outcome"], side, micro(terms["price"]), size, *how)
        ttl = None if terms.get("ttl") is None else round(terms["ttl"] * 1000)
        refusal = "unsupported" if all_or_none else self._refusal(order, ttl, terms.get("market"))
        self.orders.append(order)
        if refusal:
            order.end("rejected", refusal)
            return
        expiry = None if ttl is None else self.now + ttl
        delays = (self.keys["taker_delay_ms"], self.facts["taker_delay_ms"], 250)
        delay = next(delay for delay in delays if delay is not None)
        if delay and self._takeable(order):
            self._plan(self.now + delay, self.END_OF_DELAY, self._match, order, expiry)
        else:
            self._match(order, expiry)

    def _refusal(self, order, ttl, market):
        rules = {
            "unknown_market": market not in (None, self.facts["market_id"]),
            "resolved": self.resolved,
            "book_gap": self.book.state == "gap",
            "book_crossed": self.book.crossed(),
            "price_out_of_range": not 0 < order.price < ONE,
            "off_tick": order.price % self._tick() != 0,
            "below_min_size": order.size < self.facts["min_size"],
            "post_only_must_rest": order.post_only and order.tif in ("FAK", "FOK"),
            "invalid_ttl": order.tif == "GTD" if ttl is None else ttl <= 0,
            "self_cross": self._crosses_own(order),
            "post_only_would_cross": order.post_only and self._takeable(order),
            "insufficient_cash": order.side == "BUY" and self._backing(order) > self._free_cash(),
            "insufficient_shares": order.side == "SELL" and order.size > self._free_shares(order.outcome),
        }
        return next((reason for reason, broken in rules.items() if broken), None)

    def _crosses_own(self, order):
        resting = [other for other in self.rested if other.status == "open" and other.book_side != order.book_side]
        return any(order.accepts(other.limit) for other in resting)

    def _match(self, order, expiry):
        if order.status != "open":
            return
        if self.book.crossed():
            order.end("cancelled", "book_crossed")
            return
        levels = self._takeable(order)
        if order.tif == "FOK" and sum(size for _, size in levels) < order.size:
            levels = []
        for price, offered in levels:
            if size := min(offered, order.left):
                self.taken[opposite(order.book_side), price] += size
                self._fill(order, order.convert(price), size, "taker", "depth")
        if not order.left:
            return
        if order.tif in ("FAK", "FOK"):
            order.end("cancelled", "no_liquidity")
        elif self._crosses_own(order):
            order.end("cancelled", "self_cross")
        elif self.halted:
            order.end("cancelled", "by_policy")
        elif expiry is not None and expiry <= self.now:
            order.end("expired")
        else:
            order.resting = True
            order.queue = floor(self.book.shown(order.book_side, order.limit) * exact(self.keys["queue_share"]))
            self.rested.append(order)
            if expiry is not None:
                self._plan(expiry, self.EXPIRY, self._expire, order)

    def _expire(self, order):
        if order.status == "open":
            order.end("expired")

    def _cancel(self, order_id):
        order = next((order for order in self._open() if order.id == order_id), None)
        if order and order.resting:
            order.end("cancelled", "by_policy")
        else:
            reason = f"order {order_id} is {'in its taker delay' if order else 'not open'}"
            self.operations.append((self.now, "cancel", None, "rejected", reason))

    def _cancel_all(self):
        for order in self._open():
            if order.resting:
                order.end("cancelled", "by_policy")

    def _halt(self):
        self.halted = True
        self._cancel_all()

    def _make(self, order, available, evidence):
        size = min(order.left, available)
        if size:
            self._fill(order, order.price, size, "maker", evidence)
        return size

    # The account

    def _fee(self, price, size):
        shares, p = Fraction(size, ONE), Fraction(price, ONE)
        if self.keys["fee_bps"] is not None:
            return floor(shares * p * exact(self.keys["fee_bps"]) / 10_000 * ONE)
        if self.keys["fee_rate"] is not None:
            fee = shares * exact(self.keys["fee_rate"]) * p * (1 - p)
        else:
            fee = shares * Fraction(self.facts["fee_rate"], ONE) * (p * (1 - p)) ** self.facts["fee_exponent"]
        return floor(fee * 100_000) * 10

    def _backing(self, order):
        cost = ceil(Fraction(order.price * order.left, ONE))
        if order.resting or order.post_only:
            return cost
        # The curve peaks at one half, and a flat fee at the limit.
        return cost + max(self._fee(price, order.left) for price in (order.price, min(order.price, ONE // 2)))

    def _free_cash(self):
        return self.cash - sum(self._backing(order) for order in self._open() if order.side == "BUY")

    def _free_shares(self, outcome):
        offered = [order.left for order in self._open() if order.side == "SELL" and order.outcome == outcome]
        return self.held[outcome] - sum(offered)

    def _fill(self, order, price, size, liquidity, evidence):
        fee = self._fee(price, size) if liquidity == "taker" else 0
        sign = 1 if order.side == "BUY" else -1
        self.cash -= sign * (price * size // ONE) + fee
        self.held[order.outcome] += sign * size
        order.filled += size
        if not order.left:
            order.end("filled")
        self.fills.append((order.id, self.now, order.outcome, order.side, price, size, fee, liquidity, evidence))

    def _operate(self, action, size):
        refusal = None
        if action == "convert":
            refusal = "unsupported"
        elif action == "redeem" and not self.resolved:
            size, refusal = None, "not_resolved"
        elif action == "redeem":
            size = self._worth(self.facts["yes_payout"]) - self.cash
            self.cash, self.held = self.cash + size, {"YES": 0, "NO": 0}
        elif size <= 0:
            refusal = "invalid_size"
        elif action == "split" and size > self._free_cash():
            refusal = "insufficient_cash"
        elif action == "merge" and size > min(map(self._free_shares, self.held)):
            refusal = "insufficient_shares"
        else:
            made = size if action == "split" else -size
            self.cash -= made
            self.held = {outcome: shares + made for outcome, shares in self.held.items()}
        self.operations.append((self.now, action, size, "rejected" if refusal else "done", refusal))

    # Value

    def _mark(self):
        if self.resolved:
            return self.facts["yes_payout"]
        bid, ask = self.book.touch()
        if 0 < ask - bid <= ONE // 10:
            return (bid + ask) // 2
        reported = [trade for trade in self.prints if self.facts["start_ts"] <= trade["ts"] <= self.now]
        return yes_price(reported[-1]) if reported else None

    def _worth(self, yes):
        return self.cash + (self.held["YES"] * yes + self.held["NO"] * (ONE - yes)) // ONE

    def _view(self):
        """What a decision sees of the book and of its account."""
        book = UNKNOWN if self.resolved else self.book
        return {
            "bids": [(price, book.shown(BID, price)) for price in book.prices(BID)],
            "asks": [(price, book.shown(ASK, price)) for price in book.prices(ASK)],
            "tick": self._tick(),
            "payout": self.facts["yes_payout"] if self.resolved else None,
            "cash": self._free_cash(),
            "held": (self.held["YES"], self.held["NO"]),
            "orders": [(order.id, order.left) for order in self._open()],
        }

    def _conclude(self):
        if not self.fills and ("split", "done") not in [
            (action, status) for _, action, _, status, _ in self.operations
        ]:
            self.state = "no_fill" if self.orders else "no_orders"
            return
        mark = 0 if self.held["YES"] == self.held["NO"] else self._mark()
        self.state = "unvalued" if mark is None else "evaluated"
        if mark is not None:
            self.net_pnl = self._worth(mark) - self.facts["cash"]
        if self.facts["yes_payout"] is not None:
            self.settled_pnl = self._worth(self.facts["yes_payout"]) - self.facts["cash"]

    def order_entries(self):
        return [
            (o.id, o.ts, o.outcome, o.side, o.price, o.size, o.tif, o.post_only, o.filled, o.status, o.reason)
            for o in self.orders
        ]
