"""Pairs prints with the drops in depth that they caused, so that a trade and its drop count once.

On the real feed the drop nearly always comes first, and a print is a whole match at its average price, rounded.
"""

from typing import NamedTuple

import numba
import numpy as np

from alphaops.market.rebuild import Ints
from alphaops.units import ONE

WINDOW_MS = 750
_SIZE_TOLERANCE = ONE // 100
_CENT = ONE // 100


class Paired(NamedTuple):
    # Rows of ts, price and shares: what the engine sees, one row per level traded, in time order.
    trades: Ints
    # For each drop, the shares that no print explains.
    unexplained: Ints
    n_exact: int


def pair(prints: Ints, drops: Ints) -> Paired:
    """For one ladder. Both are rows of ts, price and shares in time order, drops of one timestamp best first."""
    trades, unexplained, n_exact = _pair(np.ascontiguousarray(prints), np.ascontiguousarray(drops))
    return Paired(trades[np.argsort(trades[:, 0], kind="stable")], unexplained, n_exact)


@numba.njit(cache=True)
def _matching_run(drops: Ints, left: Ints, first: int, stop: int, price: int, shares: int) -> tuple[int, int]:
    """Among one timestamp's drops, the run of unclaimed ones that fits the print, with the nearest average price."""
    found, nearest = (0, 0), _CENT - 0.5
    for start in range(first, stop):
        total, cash = 0, 0.0
        for end in range(start, stop):
            if left[end] != drops[end, 2]:
                break
            total += drops[end, 2]
            cash += float(drops[end, 2]) * drops[end, 1]
            tolerance = _SIZE_TOLERANCE * (end - start + 1)
            if abs(total - shares) <= tolerance and total - drops[end, 2] < shares:
                distance = round(abs(cash / total - price))
                if distance < nearest:
                    found, nearest = (start, end + 1), distance
    return found


@numba.njit(cache=True)
def _pair(prints: Ints, drops: Ints) -> tuple[Ints, Ints, int]:
    times, left = drops[:, 0].copy(), drops[:, 2].copy()
    trades = np.empty((len(prints) + len(drops), 3), np.int64)
    n_trades = n_exact = 0
    for row in range(len(prints)):
        ts, price, shares = prints[row, 0], prints[row, 1], prints[row, 2]
        low = np.searchsorted(times, ts - WINDOW_MS)
        split = np.searchsorted(times, ts + 1)
        high = np.searchsorted(times, ts + WINDOW_MS + 1)

        start = end = 0
        stop = split
        while start == end and stop > low:
            first = np.searchsorted(times, times[stop - 1])
            start, end = _matching_run(drops, left, first, stop, price, shares)
            stop = first
        first = split
        while start == end and first < high:
            stop = np.searchsorted(times, times[first] + 1)
            start, end = _matching_run(drops, left, first, stop, price, shares)
            first = stop

        if start < end:
            n_exact += 1
            for drop in range(start, end):
                traded = shares if drop == end - 1 else drops[drop, 2]
                trades[n_trades, 0], trades[n_trades, 1], trades[n_trades, 2] = times[drop], drops[drop, 1], traded
                n_trades += 1
                shares -= traded
                left[drop] = 0
            continue

        acts_at, open_shares = ts, shares
        earlier, later = split - 1, split
        while open_shares and (earlier >= low or later < high):
            if later >= high or (earlier >= low and ts - times[earlier] <= times[later] - ts):
                drop, earlier = earlier, earlier - 1
            else:
                drop, later = later, later + 1
            if drops[drop, 1] == price and left[drop]:
                explained = min(open_shares, left[drop])
                left[drop] -= explained
                open_shares -= explained
                acts_at = min(acts_at, times[drop])
        trades[n_trades, 0], trades[n_trades, 1], trades[n_trades, 2] = acts_at, price, shares
        n_trades += 1
    return trades[:n_trades].copy(), left, n_exact
