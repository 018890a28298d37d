"""Carries one policy's actions to the venue in time, applies the venue's rules and keeps the journal."""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any

from alphaops.policy.wire import AccountView
from alphaops.replay.account import Account
from alphaops.replay.depth import DepthEngine
from alphaops.replay.orders import Fill, Operation, Order
from alphaops.replay.venue import Venue
from alphaops.units import NO, ONE, OUTCOMES, YES

# Within an instant, history's events come first, then what ends an order by the clock, then the orders whose taker
# delay is over, then the actions that arrive.
_CLOCK, _DELAY, _ACTION = range(3)
_IMMEDIATE = ("FAK", "FOK")


class Broker:
    def __init__(self, venue: Venue) -> None:
        self.account = Account(venue.episode.cash)
        self.orders: list[Order] = []
        self.fills: list[Fill] = []
        self.operations: list[Operation] = []
        # A halt stops the decisions when it is sent, and the orders only when it arrives.
        self.halted = self._halt_arrived = False
        self._venue = venue
        self._engine = DepthEngine(venue)
        self._open: dict[int, Order] = {}
        self._now = venue.episode.start_ts - venue.execution.feed_ms
        self._fills_seen = 0
        self._agenda: list[tuple[int, int, int, Callable[[Broker, Any], None], Any]] = []
        self._sequence = count()
        self._plan(venue.resolved_at, _CLOCK, Broker._close_all, "resolved")
        # Nobody can say what became of an order while the book was not watched.
        for ts in venue.gaps:
            self._plan(ts, _CLOCK, Broker._close_all, "book_gap")

    def _plan(self, ts: int, rank: int, handler: Callable[["Broker", Any], None], subject: Any) -> None:
        heappush(self._agenda, (ts, rank, next(self._sequence), handler, subject))

    def send(self, ts: int, actions: Sequence[Sequence[Any]]) -> None:
        execution = self._venue.execution
        for action in actions:
            verb = action[0]
            latency = execution.cancel_ms if verb in ("cancel", "cancel_all") else execution.entry_ms
            if verb == "halt":
                # It must not overtake the orders sent with it.
                self.halted = True
                self._plan(ts + max(execution.cancel_ms, latency), _ACTION, Broker._halt, action)
                return
            self._plan(ts + latency, _ACTION, _HANDLERS[verb], action)

    def run_until(self, ts: int) -> None:
        agenda = self._agenda
        while agenda and agenda[0][0] <= ts:
            due, _, _, handler, subject = heappop(agenda)
            if due > self._now:
                self._pass_time(due)
            handler(self, subject)
        self._pass_time(ts)

    def _pass_time(self, ts: int) -> None:
        if self._open and ts > self._now:
            self._engine.advance(self._now, ts, self._fill)
        self._now = ts

    def view(self, mark: int | None) -> AccountView:
        account, news = self.account, self.fills[self._fills_seen :]
        self._fills_seen = len(self.fills)
        return AccountView(
            account.cash - account.reserved,
            account.worth_at_cost() if mark is None else account.worth(mark),
            account.held[YES],
            account.average_cost(YES),
            account.held[NO],
            account.average_cost(NO),
            [(o.id, o.outcome, o.side, o.price, o.size, o.remaining) for o in self._open.values()],
            [(f.ts, OUTCOMES.index(f.outcome), f.side, f.price, f.shares, f.order_id, f.fee) for f in news],
        )

    def _order(self, action: Sequence[Any], refusal: str | None = None) -> None:
        _, outcome, side, price, size, tif, post_only, ttl_ms, market = action
        venue, now = self._venue, self._now
        order = Order(len(self.orders) + 1, now, outcome, side, price, size * venue.size_scale // ONE, tif, post_only)
        self.orders.append(order)
        refusal = refusal or self._refusal(order, ttl_ms, market)
        levels = [] if refusal else self._engine.reachable(order, now)
        if levels and post_only:
            refusal = "post_only_would_cross"
        largest_fee = 0 if refusal or post_only or not order.buys else venue.fees.largest_fee(price, order.size)
        if not refusal and not self.account.back(order, largest_fee):
            refusal = "insufficient_cash" if order.buys else "insufficient_shares"
        if refusal:
            order.status, order.reason = "rejected", refusal
            return
        self._open[order.id] = order
        if ttl_ms is not None:
            self._plan(now + ttl_ms, _CLOCK, Broker._expire, order)
        if levels and venue.taker_delay_ms:
            order.delayed = True
            self._plan(now + venue.taker_delay_ms, _DELAY, Broker._end_delay, (order, ttl_ms))
        else:
            self._match(order, levels)

    def _refusal(self, order: Order, ttl_ms: int | None, market: str | None) -> str | None:
        venue = self._venue
        if market is not None and market != venue.episode.market_id:
            return "unknown_market"
        if closed := venue.closed_to_orders(self._now):
            return closed
        if not 0 < order.price < ONE:
            return "price_out_of_range"
        if order.price % venue.tick(self._now):
            return "off_tick"
        if order.size < venue.episode.min_size or order.size <= 0:
            return "below_min_size"
        if order.post_only and order.tif in _IMMEDIATE:
            return "post_only_must_rest"
        if order.tif == "GTD" if ttl_ms is None else ttl_ms <= 0:
            return "invalid_ttl"
        return "self_cross" if self._engine.crosses_own(order) else None

    def _end_delay(self, subject: tuple[Order, int | None]) -> None:
        order, ttl_ms = subject
        if order.status != "open":
            return
        order.delayed = False
        if closed := self._venue.closed_to_orders(self._now):
            self._close(order, "cancelled", closed)
            return
        self._match(order, self._engine.reachable(order, self._now))
        if self._halt_arrived:
            self._close(order, "cancelled", "by_policy")
        elif ttl_ms is not None and order.ts + ttl_ms <= self._now:
            self._expire(order)

    def _match(self, order: Order, levels: list[tuple[int, int]]) -> None:
        if levels and (order.tif != "FOK" or sum(shares for _, shares in levels) == order.remaining):
            self._engine.take(order, levels, self._now, self._fill)
        if order.tif in _IMMEDIATE:
            self._close(order, "cancelled", "no_liquidity")
        elif self._engine.crosses_own(order):
            self._close(order, "cancelled", "self_cross")
        elif order.remaining:
            # A resting order can only be a maker, so it needs nothing for fees.
            self.account.back(order)
            self._engine.rest(order, self._now)

    def _fill(self, order: Order, ts: int, ladder_price: int, shares: int, evidence: str) -> None:
        price = ladder_price if order.buys else ONE - ladder_price
        takes = evidence == "depth"
        fee = self._venue.fees.fee(price, shares) if takes else 0
        self.account.trade(order, price, shares, fee)
        liquidity = "taker" if takes else "maker"
        self.fills.append(
            Fill(order.id, ts, OUTCOMES[order.outcome], order.side, price, shares, fee, liquidity, evidence)
        )
        if not order.remaining:
            self._close(order, "filled", None)

    def _close(self, order: Order, status: str, reason: str | None) -> None:
        if self._open.pop(order.id, None):
            order.status, order.reason = status, reason
            self.account.release(order)
            self._engine.withdraw(order)

    def _close_all(self, reason: str) -> None:
        for order in list(self._open.values()):
            self._close(order, "cancelled", reason)

    def _expire(self, order: Order) -> None:
        if not order.delayed:
            self._close(order, "expired", None)

    def _cancel(self, action: Sequence[Any]) -> None:
        order = self._open.get(action[1])
        if order is None or order.delayed:
            self._note("cancel", None, f"order {action[1]} is {'in its taker delay' if order else 'not open'}")
        else:
            self._close(order, "cancelled", "by_policy")

    def _cancel_all(self, action: Sequence[Any]) -> None:
        for order in list(self._open.values()):
            if not order.delayed:
                self._close(order, "cancelled", "by_policy")

    def _halt(self, action: Sequence[Any]) -> None:
        self._halt_arrived = True
        self._cancel_all(action)

    def _group(self, action: Sequence[Any]) -> None:
        _, all_or_none, legs = action
        for leg in legs:
            self._order(leg, "unsupported" if all_or_none else None)

    def _split(self, action: Sequence[Any]) -> None:
        size = action[1]
        refusal = "invalid_size" if size <= 0 else None if self.account.split(size) else "insufficient_cash"
        self._note("split", size, refusal)

    def _merge(self, action: Sequence[Any]) -> None:
        size = action[1]
        refusal = "invalid_size" if size <= 0 else None if self.account.merge(size) else "insufficient_shares"
        self._note("merge", size, refusal)

    def _redeem(self, action: Sequence[Any]) -> None:
        payout = self._venue.episode.yes_payout
        if payout is None or self._now < self._venue.resolved_at:
            self._note("redeem", None, "not_resolved")
        else:
            self._note("redeem", self.account.redeem(payout), None)

    def _convert(self, action: Sequence[Any]) -> None:
        self._note("convert", action[1], "unsupported")

    def _note(self, action: str, size: int | None, refusal: str | None) -> None:
        self.operations.append(Operation(self._now, action, size, "rejected" if refusal else "done", refusal))


_HANDLERS: dict[str, Callable[[Broker, Any], None]] = {
    "order": Broker._order,
    "cancel": Broker._cancel,
    "cancel_all": Broker._cancel_all,
    "group": Broker._group,
    "split": Broker._split,
    "merge": Broker._merge,
    "redeem": Broker._redeem,
    "convert": Broker._convert,
}
