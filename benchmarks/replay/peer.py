"""The quoters on hftbacktest, which needs an environment of its own. It answers each line of JSON with one."""

import json
import sys
import time

import hftbacktest as hft
import numpy as np

MILLISECOND = 1_000_000
TRADE = 2


def feed(rows):
    ts, kind, side, cents, size, _ = rows.T
    data = np.zeros(len(rows), hft.binding.event_dtype)
    # A trade has the aggressor's side.
    buys = (side == 1) != (kind == TRADE)
    what = np.where(kind == TRADE, hft.TRADE_EVENT, hft.DEPTH_EVENT) | np.where(buys, hft.BUY_EVENT, hft.SELL_EVENT)
    data["ev"] = what | hft.EXCH_EVENT | hft.LOCAL_EVENT
    data["exch_ts"] = data["local_ts"] = ts * MILLISECOND
    data["px"], data["qty"] = cents / 100, size
    return data


def run(data, start, minutes, latency_ms, below, above, size):
    """The shares filled of each order, in the order sent."""
    asset = (
        hft.BacktestAsset()
        .data([data])
        .linear_asset(1.0)
        .constant_order_latency(latency_ms * MILLISECOND, 0)
        .risk_adverse_queue_model()
        .partial_fill_exchange()
        .trading_value_fee_model(0.0, 0.0)
        .tick_size(0.01)
        .lot_size(0.5)
        .roi_lb(0.0)
        .roi_ub(1.0)
    )
    market = hft.ROIVectorMarketDepthBacktest([asset])
    market.elapse(start * MILLISECOND - int(data["local_ts"][0]))
    depth, orders, filled = market.depth(0), market.orders(0), []
    for step in range(minutes):
        for order_id in (2 * step - 2, 2 * step - 1) if step else ():
            market.cancel(0, order_id, False)
        market.submit_buy_order(0, 2 * step, (depth.best_bid_tick - below) / 100, size, hft.GTX, hft.LIMIT, False)
        market.submit_sell_order(0, 2 * step + 1, (depth.best_ask_tick + above) / 100, size, hft.GTX, hft.LIMIT, False)
        market.elapse(60_000 * MILLISECOND)
    # position() misses partial fills.
    filled = [size - orders.get(order_id).leaves_qty for order_id in range(2 * minutes)]
    market.close()
    return filled


if __name__ == "__main__":
    for line in sys.stdin:
        asked = json.loads(line)
        data = feed(np.load(asked["events"]))
        started = time.process_time()
        filled = [run(data, *asked["episode"], *quoter) for quoter in asked["quoters"]]
        print(json.dumps({"seconds": time.process_time() - started, "filled": filled}), flush=True)
