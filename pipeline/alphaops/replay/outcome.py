"""What a replay came to. A figure exists only where its evidence does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from alphaops.policy.wire import Fault
from alphaops.replay import trace
from alphaops.replay.broker import Broker
from alphaops.replay.orders import Fill, Operation, OrderEntry
from alphaops.replay.venue import Venue
from alphaops.states import ReplayState
from alphaops.units import NO, YES


@dataclass(frozen=True)
class Outcome:
    state: ReplayState
    reason: str | None = None
    net_pnl: int | None = None
    settled_pnl: int | None = None
    # None if the program never ran.
    trace_hash: str | None = None
    orders: Sequence[OrderEntry] = ()
    fills: Sequence[Fill] = ()
    operations: Sequence[Operation] = ()


def conclude(broker: Broker, venue: Venue, chain: bytes, fault: Fault | None) -> Outcome:
    episode, account = venue.episode, broker.account
    orders = [order.entry() for order in broker.orders]
    journal = (orders, broker.fills, broker.operations)
    trace_hash = "0x" + trace.link(chain, *journal).hex()
    if fault:
        return Outcome(ReplayState(fault.state), fault.reason, None, None, trace_hash, *journal)
    if not broker.fills and not any(op.action == "split" and op.status == "done" for op in broker.operations):
        state = ReplayState.NO_FILL if orders else ReplayState.NO_ORDERS
        return Outcome(state, _why_nothing_happened(broker), None, None, trace_hash, *journal)

    settled_pnl = None if episode.yes_payout is None else account.worth(episode.yes_payout) - episode.cash
    # Equal holdings of YES and NO are worth the same at any price.
    mark = 0 if account.held[YES] == account.held[NO] else venue.mark(episode.end_ts)
    if mark is None:
        reason = "it ends holding shares, with no payout, no spread of 0.10 or less and no print to mark them at"
        return Outcome(ReplayState.UNVALUED, reason, None, settled_pnl, trace_hash, *journal)
    return Outcome(ReplayState.EVALUATED, None, account.worth(mark) - episode.cash, settled_pnl, trace_hash, *journal)


def _why_nothing_happened(broker: Broker) -> str:
    if not broker.orders:
        refused = [f"; its {op.action} was rejected: {op.reason}" for op in broker.operations if op.reason]
        return "it sent no order" + "".join(refused[:1])
    rejections = Counter(order.reason for order in broker.orders if order.status == "rejected")
    causes = "".join(f"; {count} rejected as {reason}" for reason, count in rejections.most_common(3))
    return f"no fill from {len(broker.orders)} order{'s' * (len(broker.orders) > 1)}{causes}"
