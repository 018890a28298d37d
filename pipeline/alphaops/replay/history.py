"""An episode's book, rebuilt once and indexed by level, for every policy to read.

Prices here are on a ladder's own axis (see market.rebuild), so every resting order is a bid.
"""

from bisect import bisect_right
from functools import lru_cache

import numpy as np

from alphaops.market.episodes import EpisodeRows
from alphaops.market.rebuild import UNKNOWN, Ints, rebuild
from alphaops.replay.pairing import pair
from alphaops.units import ONE

# Prints of one instant act before its changes of depth.
PRINT, QUOTE = 0, 1
# ts, PRINT or QUOTE, the ladder of the orders that it can fill, its place, its price, shares printed or shown
Encounter = tuple[int, int, int, int, int, int]
# Pairs of price and size, best first.
Ladder = list[tuple[int, int]]

# Policies move in lock-step, so they ask the same few questions at about the same time.
_REMEMBERED = 512


def scaled(amounts: Ints, share: int) -> Ints:
    """amounts * share, rounded down, with share in millionths and no overflow."""
    return amounts // ONE * share + amounts % ONE * share // ONE


class History:
    def __init__(self, rows: EpisodeRows, cancel_credit: int) -> None:
        book = rebuild(rows.messages)
        self.tops = book.tops
        self.keys = book.keys
        ts, level, old, new = book.changes.T
        ladder, price = np.divmod(book.keys[level], ONE)
        unexplained = np.zeros(len(ts), np.int64)
        # A gap empties the book, but nothing traded it away, so no print may pair with that.
        fell = (new < old) & ~np.isin(ts, book.tops[book.tops[:, 1] == UNKNOWN, 0])

        print_ts, outcome, bought, print_price, shares = rows.prints.T
        print_price = np.where(bought, ONE - print_price, print_price)
        self.n_paired = 0
        self._prints: list[list[Encounter]] = []
        self._print_times: list[list[int]] = []
        self._growth: list[Ints] = []
        for side in (0, 1):
            drops = _best_first(np.flatnonzero((ladder == side) & fell), ts, price)
            hits = np.column_stack((print_ts, print_price, shares))[outcome ^ bought == side]
            paired = pair(hits, np.column_stack((ts[drops], price[drops], old[drops] - new[drops])))
            unexplained[drops] = paired.unexplained
            self.n_paired += paired.n_exact
            self._prints.append([(t, PRINT, side, n, p, v) for n, (t, p, v) in enumerate(paired.trades.tolist())])
            self._print_times.append(paired.trades[:, 0].tolist())
            grown = _best_first(np.flatnonzero((ladder == side) & (new > old)), ts, price)
            self._growth.append(np.stack((ts[grown], price[grown], new[grown])))

        # Changes are grouped by level, and searched by one number that sorts by level and then time.
        by_level = np.argsort(level.astype(np.uint16) if len(book.keys) <= 1 << 16 else level, kind="stable")
        self._origin = int(ts[0]) - 1 if len(ts) else 0
        self._stride = int(ts[-1]) - self._origin + 1 if len(ts) else 1
        self._place = (level * self._stride + ts - self._origin)[by_level]
        self._shown = new[by_level]
        self._credit = np.cumsum(scaled(unexplained[by_level], cancel_credit))
        self._level_of = {key: index for index, key in enumerate(book.keys.tolist())}
        self._top_times = np.ascontiguousarray(book.tops[:, 0])

        self.ladders = lru_cache(8)(self._ladders)
        self.touch = lru_cache(8)(self._touch)
        self.shown = lru_cache(_REMEMBERED)(self._shown_at)
        self.encounters = lru_cache(_REMEMBERED)(self._encounters)
        self.shrinkage = lru_cache(_REMEMBERED)(self._shrinkage)

    def _offset(self, ts: int) -> int:
        return min(max(ts - self._origin, 0), self._stride - 1)

    def _changes(self, ladder: int, price: int, after: int, until: int) -> slice:
        level = self._level_of.get(ladder * ONE + price)
        if level is None:
            return slice(0, 0)
        base = level * self._stride
        first, stop = self._place.searchsorted((base + self._offset(after), base + self._offset(until)), "right")
        return slice(first, stop)

    def _touch(self, ts: int) -> tuple[int, int, int]:
        """How much is known of the book, and each ladder's best price (0 when empty), after the events of ts."""
        row = int(self._top_times.searchsorted(ts, "right")) - 1
        if row < 0:
            return UNKNOWN, 0, 0
        _, knowledge, yes_bid, _, no_bid, _ = self.tops[row].tolist()
        return knowledge, yes_bid, no_bid

    def _ladders(self, ts: int) -> tuple[Ladder, Ladder]:
        if not len(self._place):
            return [], []
        base = np.arange(len(self.keys)) * self._stride
        latest = self._place.searchsorted(base + self._offset(ts), "right") - 1
        sizes = np.where((latest >= 0) & (self._place[latest] > base), self._shown[latest], 0)
        keys, sizes = self.keys[sizes > 0][::-1], sizes[sizes > 0][::-1]
        no = int((keys > ONE).sum())
        levels = list(zip((keys % ONE).tolist(), sizes.tolist(), strict=True))
        return levels[no:], levels[:no]

    def _shown_at(self, ladder: int, price: int, ts: int) -> int:
        changes = self._changes(ladder, price, self._origin, ts)
        return int(self._shown[changes.stop - 1]) if changes.stop > changes.start else 0

    def least_shown(self, ladder: int, price: int, after: int, until: int) -> int | None:
        """The smallest size that the level changed to in (after, until]; None if it did not change."""
        sizes = self._shown[self._changes(ladder, price, after, until)]
        return int(sizes.min()) if len(sizes) else None

    def _shrinkage(self, ladder: int, price: int, after: int, until: int) -> tuple[int, int] | None:
        """The a and b for which the level's changes in (after, until] turn a queue q into max(0, min(q - a, b))."""
        changes = self._changes(ladder, price, after, until)
        if changes.start == changes.stop:
            return None
        credit = self._credit[changes] - (self._credit[changes.start - 1] if changes.start else 0)
        return int(credit[-1]), int((self._shown[changes] + credit).min() - credit[-1])

    def _encounters(self, ladder: int, price: int, after: int, until: int) -> list[Encounter]:
        """All that could fill a bid in (after, until]: prints at or through it, and opposite quotes growing into it."""
        times = self._print_times[ladder]
        prints = self._prints[ladder][bisect_right(times, after) : bisect_right(times, until)]
        found = [encounter for encounter in prints if encounter[4] <= price]
        growth = self._growth[1 - ladder]
        first, stop = growth[0].searchsorted((after, until), "right")
        crossing = np.flatnonzero(growth[1, first:stop] >= ONE - price) + first
        if len(crossing):
            quotes = zip(crossing.tolist(), *growth[:, crossing].tolist(), strict=True)
            found += [(ts, QUOTE, ladder, place, quote, shown) for place, ts, quote, shown in quotes]
            found.sort()
        return found

    def knowledge_changes(self) -> list[tuple[int, int]]:
        knowledge = self.tops[:, 1]
        changed = np.flatnonzero(np.diff(knowledge, prepend=UNKNOWN))
        return list(zip(self.tops[changed, 0].tolist(), knowledge[changed].tolist(), strict=True))

    def first_shown(self) -> tuple[Ints, Ints]:
        """The price of every level that ever showed a size, and when it first did."""
        level, offset = np.divmod(self._place, self._stride)
        first = np.flatnonzero(np.diff(level, prepend=-1))
        return self.keys[level[first]] % ONE, offset[first] + self._origin


def _best_first(changes: Ints, ts: Ints, price: Ints) -> Ints:
    order: Ints = np.argsort(ts[changes] * ONE - price[changes], kind="stable")
    return changes[order]
