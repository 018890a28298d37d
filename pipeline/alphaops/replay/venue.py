"""One episode under one profile: what the venue shows, allows and charges at each moment."""

from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import Any

from alphaops.market.episodes import USUAL_TICK, Episode, EpisodeRows
from alphaops.market.fees import FeeCurve
from alphaops.market.rebuild import PARTIAL, UNKNOWN, VALID
from alphaops.policy.wire import MarketView, Setting
from alphaops.replay.history import History
from alphaops.replay.profile import Execution
from alphaops.times import clock
from alphaops.units import NO, ONE, millionths

_WIDEST_SPREAD_FOR_MID = ONE // 10
_FINER_TICKS = (ONE // 1_000, ONE // 10_000)
_NEVER = 1 << 62


class Venue:
    def __init__(self, episode: Episode, rows: EpisodeRows, execution: Execution) -> None:
        self.episode = episode
        self.execution = execution
        self.history = History(rows, millionths(execution.cancel_credit))
        self.fees = execution.fees(episode)
        self.taker_delay_ms = execution.taker_delay(episode)
        self.depth_share = millionths(execution.depth_share)
        self.queue_share = millionths(execution.queue_share)
        self.size_scale = millionths(execution.size_scale)
        self.resolved_at = _NEVER if episode.settled_at is None or episode.yes_payout is None else episode.settled_at
        self.decision_times = range(episode.start_ts, episode.end_ts, episode.every_ms)

        self._prints = [(ts, o, "BUY" if bought else "SELL", p, n) for ts, o, bought, p, n in rows.prints.tolist()]
        self._print_times = [ts for ts, *_ in self._prints]
        self._ticks = episode.ticks or self._ticks_shown()
        self._tick_times = [ts for ts, _ in self._ticks]
        self._knowledge = self.history.knowledge_changes()
        self.gaps = [ts for ts, known in self._knowledge if known == UNKNOWN and ts > episode.start_ts]
        self.closed_to_orders = lru_cache(8)(self._closed_to_orders)
        self.tick = lru_cache(8)(self._tick)

    def _ticks_shown(self) -> list[tuple[int, int]]:
        """Where the feed stated no tick, a level off the assumed one shows that a finer tick is in force."""
        ticks = [(0, self.episode.tick or USUAL_TICK)]
        prices, times = self.history.first_shown()
        for ts, price in sorted(zip(times.tolist(), prices.tolist(), strict=True)):
            if price % ticks[-1][1]:
                fits = (tick for tick in _FINER_TICKS if price % tick == 0 and ticks[-1][1] % tick == 0)
                ticks.append((ts, next(fits, ticks[-1][1])))
        return ticks

    def _tick(self, ts: int) -> int:
        return self._ticks[max(bisect_right(self._tick_times, ts) - 1, 0)][1]

    def unavailable(self) -> str | None:
        """Why the episode cannot be replayed under this profile, if it cannot. No book is needed after resolution."""
        start, end = self.episode.start_ts, min(self.episode.end_ts, self.resolved_at - 1)
        during = [(start, self.history.touch(start)[0]), *((ts, k) for ts, k in self._knowledge if start < ts <= end)]
        if all(known == UNKNOWN for _, known in during):
            return f"no book is known from {clock(start)} to {clock(self.episode.end_ts)} UTC"
        for ts, known in during:
            if known != VALID and not self.execution.partial_books:
                what = "is partial" if known == PARTIAL else "has a gap"
                return f"the book {what} from {clock(ts)} UTC; set partial_books = true to replay on it anyway"
        return None

    def _closed_to_orders(self, ts: int) -> str | None:
        if ts >= self.resolved_at:
            return "resolved"
        known, yes_bid, no_bid = self.history.touch(ts)
        if known == UNKNOWN:
            return "book_gap"
        return "book_crossed" if yes_bid + no_bid >= ONE else None

    def _last_yes_price(self, ts: int, since: int = 0) -> int | None:
        place = bisect_right(self._print_times, ts) - 1
        if place < 0 or self._print_times[place] < since:
            return None
        _, outcome, _, price, _ = self._prints[place]
        return int(ONE - price if outcome == NO else price)

    def mark(self, ts: int) -> int | None:
        """What a YES share is worth, if anything shows it."""
        if ts >= self.resolved_at:
            return self.episode.yes_payout
        known, yes_bid, no_bid = self.history.touch(ts)
        if known != UNKNOWN and 0 < ONE - no_bid - yes_bid <= _WIDEST_SPREAD_FOR_MID:
            return (yes_bid + ONE - no_bid) // 2
        return self._last_yes_price(ts, since=self.episode.start_ts)

    def setting(self, params: dict[str, Any]) -> Setting:
        episode = self.episode
        rate = self.fees.rate if isinstance(self.fees, FeeCurve) else 0
        return Setting(
            episode.market_id, episode.question or "", episode.category or "", episode.min_size, rate, params
        )

    def view(self, step: int) -> MarketView:
        """Nothing later than feed_ms before the decision goes in."""
        episode, ts = self.episode, self.decision_times[step]
        seen = ts - self.execution.feed_ms
        resolved = seen >= self.resolved_at
        yes_bids, no_bids = ([], []) if resolved else self.history.ladders(seen)
        since = bisect_left(self._print_times, seen - episode.every_ms + 1 if step else seen + 1)
        return MarketView(
            ts=ts,
            step=step,
            steps_left=len(self.decision_times) - step - 1,
            ms_to_end=(episode.scheduled_end or episode.end_ts) - ts,
            tick=self.tick(seen),
            yes_bids=yes_bids,
            no_bids=no_bids,
            last_yes_price=self._last_yes_price(seen),
            trades=self._prints[since : bisect_right(self._print_times, seen)],
            yes_payout=episode.yes_payout if resolved else None,
        )
