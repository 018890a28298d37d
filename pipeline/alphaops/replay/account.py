"""Cash and shares. Amounts of cash are rounded down to millionths, as the exchange does."""

from alphaops.replay.orders import Order
from alphaops.units import NO, ONE, YES


class Account:
    __slots__ = ("cash", "cost", "held", "offered", "reserved")

    def __init__(self, cash: int) -> None:
        self.cash = cash
        self.reserved = 0
        # By outcome. Cost is the sum of price * shares, unrounded.
        self.held = [0, 0]
        self.offered = [0, 0]
        self.cost = [0, 0]

    def back(self, order: Order, fee: int = 0) -> bool:
        """Sets aside just what the rest of the order could need, if the account has it."""
        if order.buys:
            need = -(-order.price * order.remaining // ONE) + fee
            if need > order.reserved and need - order.reserved > self.cash - self.reserved:
                return False
            self.reserved += need - order.reserved
        else:
            need = order.remaining
            if need - order.reserved > self.held[order.outcome] - self.offered[order.outcome]:
                return False
            self.offered[order.outcome] += need - order.reserved
        order.reserved = need
        return True

    def release(self, order: Order) -> None:
        if order.buys:
            self.reserved -= order.reserved
        else:
            self.offered[order.outcome] -= order.reserved
        order.reserved = 0

    def trade(self, order: Order, price: int, shares: int, fee: int) -> None:
        cash = price * shares // ONE
        if order.buys:
            self.cash -= cash + fee
            self.held[order.outcome] += shares
            self.cost[order.outcome] += price * shares
        else:
            self.cash += cash - fee
            self._remove(order.outcome, shares)
        order.remaining -= shares
        self.back(order)

    def split(self, size: int) -> bool:
        if size > self.cash - self.reserved:
            return False
        self.cash -= size
        for outcome in (YES, NO):
            self.held[outcome] += size
            self.cost[outcome] += size * (ONE // 2)
        return True

    def merge(self, size: int) -> bool:
        if any(size > self.held[outcome] - self.offered[outcome] for outcome in (YES, NO)):
            return False
        self.cash += size
        self._remove(YES, size)
        self._remove(NO, size)
        return True

    def redeem(self, yes_payout: int) -> int:
        paid = self.worth(yes_payout) - self.cash
        self.cash += paid
        self.held, self.cost = [0, 0], [0, 0]
        return paid

    def _remove(self, outcome: int, shares: int) -> None:
        self.cost[outcome] -= self.cost[outcome] * shares // self.held[outcome]
        self.held[outcome] -= shares

    def average_cost(self, outcome: int) -> int:
        held = self.held[outcome]
        return (2 * self.cost[outcome] + held) // (2 * held) if held else 0

    def worth(self, yes_price: int) -> int:
        return self.cash + (self.held[YES] * yes_price + self.held[NO] * (ONE - yes_price)) // ONE

    def worth_at_cost(self) -> int:
        """For when nothing shows a price. A YES and a NO together are worth 1 at any price."""
        longer = YES if self.held[YES] >= self.held[NO] else NO
        sets = self.held[1 - longer]
        return self.cash + sets + (self.held[longer] - sets) * self.average_cost(longer) // ONE
