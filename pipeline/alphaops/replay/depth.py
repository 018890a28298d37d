"""The depth engine: which of one policy's orders history's book and prints would have filled."""

from collections.abc import Callable

from alphaops.replay.history import PRINT
from alphaops.replay.orders import Order
from alphaops.replay.venue import Venue
from alphaops.units import ONE

# Takes the order, the time, the price on its ladder, the shares and the evidence. It lowers order.remaining.
OnFill = Callable[[Order, int, int, int, str], None]


class DepthEngine:
    def __init__(self, venue: Venue) -> None:
        self._history = venue.history
        self._depth_share = venue.depth_share
        self._queue_share = venue.queue_share
        self._fills_whole = venue.execution.through == "full"
        # By ladder, best price first and then oldest first.
        self._resting: tuple[list[Order], list[Order]] = ([], [])
        # By ladder and price: the shares taken, and the time up to which the level's shrinking has been counted.
        self._taken: dict[tuple[int, int], tuple[int, int]] = {}

    def _already_taken(self, ladder: int, price: int, ts: int) -> int:
        """What the policy took stays taken, until history's level shrinks below it."""
        taken, counted_to = self._taken.get((ladder, price), (0, ts))
        if taken and counted_to < ts:
            least = self._history.least_shown(ladder, price, counted_to, ts)
            taken = taken if least is None else min(taken, least)
            self._taken[ladder, price] = (taken, ts)
        return taken

    def _offer(self, ladder: int, price: int, shown: int, ts: int) -> int:
        return max(0, shown * self._depth_share // ONE - self._already_taken(ladder, price, ts))

    def _count_taken(self, ladder: int, price: int, shares: int, ts: int) -> None:
        self._taken[ladder, price] = (self._already_taken(ladder, price, ts) + shares, ts)

    def reachable(self, order: Order, ts: int) -> list[tuple[int, int]]:
        """The opposite levels that the order would take now, each with the shares it would take there."""
        opposite = 1 - order.ladder
        if self._history.touch(ts)[1 + opposite] + order.bid < ONE:
            return []
        levels, wanted = [], order.remaining
        for price, shown in self._history.ladders(ts)[opposite]:
            if not wanted or price + order.bid < ONE:
                break
            if shares := min(wanted, self._offer(opposite, price, shown, ts)):
                levels.append((price, shares))
                wanted -= shares
        return levels

    def take(self, order: Order, levels: list[tuple[int, int]], ts: int, on_fill: OnFill) -> None:
        for price, shares in levels:
            self._count_taken(1 - order.ladder, price, shares, ts)
            on_fill(order, ts, ONE - price, shares, "depth")

    def rest(self, order: Order, ts: int) -> None:
        order.queue = self._history.shown(order.ladder, order.bid, ts) * self._queue_share // ONE
        order.queue_at = ts
        resting = self._resting[order.ladder]
        place = len(resting)
        while place and resting[place - 1].bid < order.bid:
            place -= 1
        resting.insert(place, order)

    def crosses_own(self, order: Order) -> bool:
        """An order in its taker delay is not on the book, so nothing crosses it."""
        opposite = self._resting[1 - order.ladder]
        return bool(opposite) and opposite[0].bid + order.bid >= ONE

    def withdraw(self, order: Order) -> None:
        if order in (resting := self._resting[order.ladder]):
            resting.remove(order)

    def advance(self, after: int, until: int, on_fill: OnFill) -> None:
        """Plays history's events in (after, until] against the resting orders."""
        yes_bids, no_bids = self._resting
        encounters = self._history.encounters(0, yes_bids[0].bid, after, until) if yes_bids else []
        if no_bids and (others := self._history.encounters(1, no_bids[0].bid, after, until)):
            encounters = sorted(encounters + others) if encounters else others
        for ts, kind, ladder, _, price, shares in encounters:
            if not self._resting[ladder]:
                if not self._resting[1 - ladder]:
                    return
            elif kind == PRINT:
                self._meet_print(ladder, price, shares, ts, on_fill)
            else:
                self._meet_quote(ladder, price, shares, ts, on_fill)

    def _meet_print(self, ladder: int, price: int, printed: int, ts: int, on_fill: OnFill) -> None:
        for order in tuple(self._resting[ladder]):
            if order.bid < price:
                break
            if order.bid > price:
                shares, evidence = order.remaining if self._fills_whole else min(order.remaining, printed), "through"
            else:
                # A queue matters only when a print reaches it, so the changes since the last one are applied now.
                if shrinkage := self._history.shrinkage(ladder, price, order.queue_at, ts - 1):
                    order.queue = max(0, min(order.queue - shrinkage[0], shrinkage[1]))
                shares, evidence = min(order.remaining, printed - order.queue), "print"
                order.queue, order.queue_at = max(0, order.queue - printed), ts - 1
            if shares > 0:
                printed = max(0, printed - shares)
                on_fill(order, ts, order.bid, shares, evidence)

    def _meet_quote(self, ladder: int, price: int, shown: int, ts: int, on_fill: OnFill) -> None:
        for order in tuple(self._resting[ladder]):
            if order.bid + price < ONE:
                break
            offer = self._offer(1 - ladder, price, shown, ts)
            if shares := order.remaining if self._fills_whole else min(order.remaining, offer):
                self._count_taken(1 - ladder, price, min(shares, offer), ts)
                on_fill(order, ts, order.bid, shares, "quote")
