"""One market's book over an episode, rebuilt once and indexed by level, for every policy to read.

Prices here are on a ladder's own axis (see market.rebuild), so every resting order is a bid.
"""

import numpy as np

from alphaops.market.episodes import MarketRows
from alphaops.market.rebuild import UNKNOWN, Ints, rebuild
from alphaops.replay.desk import after, entry, scaled
from alphaops.replay.pairing import pair
from alphaops.replay.records import PRINT, QUOTE, SPAN
from alphaops.units import ONE

# Pairs of price and size, best first.
Ladder = list[tuple[int, int]]


class History:
    def __init__(self, rows: MarketRows, cancel_credit: int) -> None:
        book = rebuild(rows.messages)
        self.keys = book.keys
        self.top_at = np.concatenate(([0], book.tops[:, 0]))
        # Rows of knowledge and each ladder's best price (0 when empty).
        self.tops = np.vstack(([UNKNOWN, 0, 0], book.tops[:, [1, 2, 4]]))

        changes, gaps = book.changes, np.ascontiguousarray(book.tops[book.tops[:, 1] == UNKNOWN, 0])
        _sort_best_first(changes)
        ts, outcome, bought, price, shares, by_block, same_match = rows.prints.T
        # Rows of ts and then the fields of records.TAPE_PRINT.
        self.hits = np.column_stack(
            (ts, outcome ^ bought, outcome, np.where(bought, ONE - price, price), shares, np.arange(len(ts)))
        )
        unexplained = np.zeros(len(changes), np.int64)
        self.n_paired = 0
        # By ladder: ladder * SPAN + ts, and rows laid out as records.ENCOUNTER.
        self.encounters: list[tuple[Ints, Ints]] = []
        for ladder in (0, 1):
            places, drops = _drops(changes, book.keys, ladder, gaps)
            hit = self.hits[:, 1] == ladder
            paired = pair(np.column_stack((self.hits[:, [0, 3, 4, 5]], by_block, same_match))[hit], drops)
            unexplained[places] = paired.unexplained
            self.n_paired += paired.n_exact
            self.encounters.append(_encounters(changes, book.keys, ladder, paired.trades))
        self.change_at, self.shown, self.credit = _by_level(changes, len(book.keys), unexplained, cancel_credit)

    def touch(self, ts: int) -> list[int]:
        """How much is known of the book, and each ladder's best price, after the events of ts."""
        top: list[int] = self.tops[max(int(self.top_at.searchsorted(ts, "right")) - 1, 0)].tolist()
        return top

    def ladders(self, ts: int) -> tuple[Ladder, Ladder]:
        if not len(self.change_at):
            return [], []
        base = np.arange(len(self.keys)) * SPAN
        latest = self.change_at.searchsorted(base + ts, "right") - 1
        sizes = np.where((latest >= 0) & (self.change_at[latest] >= base), self.shown[latest], 0)
        keys, sizes = self.keys[sizes > 0][::-1], sizes[sizes > 0][::-1]
        no = int((keys > ONE).sum())
        levels = list(zip((keys % ONE).tolist(), sizes.tolist(), strict=True))
        return levels[no:], levels[:no]

    def knowledge_changes(self) -> list[tuple[int, int]]:
        knowledge = self.tops[:, 0]
        changed = np.flatnonzero(np.diff(knowledge, prepend=UNKNOWN))
        return list(zip(self.top_at[changed].tolist(), knowledge[changed].tolist(), strict=True))

    def first_shown(self) -> list[tuple[int, int]]:
        """For every level that ever showed a size, when it first did, and its price."""
        first = np.unique(self.change_at.searchsorted(np.arange(len(self.keys)) * SPAN))
        level, ts = np.divmod(self.change_at[first[first < len(self.change_at)]], SPAN)
        return list(zip(ts.tolist(), (self.keys[level] % ONE).tolist(), strict=True))


@entry
def _sort_best_first(changes: Ints) -> None:
    """Within each timestamp, where there are nearly always only one or two."""
    for row in range(1, len(changes)):
        place = row
        while place and changes[place - 1, 0] == changes[place, 0] and changes[place - 1, 1] < changes[place, 1]:
            for column in range(1, 4):
                changes[place - 1, column], changes[place, column] = changes[place, column], changes[place - 1, column]
            place -= 1


@entry
def _drops(changes: Ints, keys: Ints, ladder: int, gaps: Ints) -> tuple[Ints, Ints]:
    """Their places among the changes, and rows of ts, price and shares."""
    places, drops, n = np.empty(len(changes), np.int64), np.empty((len(changes), 3), np.int64), 0
    for row in range(len(changes)):
        ts, price, fall = changes[row, 0], keys[changes[row, 1]] - ladder * ONE, changes[row, 2] - changes[row, 3]
        if (fall > 0) & (price >= 0) & (price < ONE):
            # A gap empties the book, but nothing traded it away, so no print may pair with that.
            if changes[row, 3] == 0 and after(gaps, ts) > after(gaps, ts - 1):
                continue
            places[n], drops[n, 0], drops[n, 1], drops[n, 2] = row, ts, price, fall
            n += 1
    return places[:n], drops[:n]


@entry
def _encounters(changes: Ints, keys: Ints, ladder: int, trades: Ints) -> tuple[Ints, Ints]:
    """All that could fill a bid on the ladder: the trades that hit it, and the growth of opposite quotes."""
    most = len(changes) + len(trades)
    at, rows, n, trade = np.empty(most, np.int64), np.empty((most, 4), np.int64), 0, 0
    for row in range(len(changes) + 1):
        ts = changes[row, 0] if row < len(changes) else SPAN
        while trade < len(trades) and trades[trade, 0] <= ts:
            at[n], rows[n, 0] = ladder * SPAN + trades[trade, 0], PRINT
            rows[n, 1], rows[n, 2], rows[n, 3] = trades[trade, 1], trades[trade, 2], trades[trade, 3]
            n, trade = n + 1, trade + 1
        if row < len(changes):
            price = keys[changes[row, 1]] - (1 - ladder) * ONE
            if (changes[row, 3] > changes[row, 2]) & (price >= 0) & (price < ONE):
                at[n], rows[n, 0] = ladder * SPAN + ts, QUOTE
                rows[n, 1], rows[n, 2], rows[n, 3] = ONE - price, changes[row, 3], changes[row, 1]
                n += 1
    return at[:n], rows[:n]


@entry
def _by_level(changes: Ints, n_levels: int, unexplained: Ints, cancel_credit: int) -> tuple[Ints, Ints, Ints]:
    starts = np.zeros(n_levels + 1, np.int64)
    for row in range(len(changes)):
        starts[changes[row, 1] + 1] += 1
    for level in range(n_levels):
        starts[level + 1] += starts[level]
    at, shown, credit = np.empty_like(unexplained), np.empty_like(unexplained), np.empty_like(unexplained)
    for row in range(len(changes)):
        level = changes[row, 1]
        place = starts[level]
        at[place], shown[place] = level * SPAN + changes[row, 0], changes[row, 3]
        credit[place] = scaled(unexplained[row], cancel_credit)
        starts[level] += 1
    return at, shown, credit
