"""CPU per replay of once-a-minute quoters on one two-hour episode, beside the plain event-by-event engine of the tests.

Every figure includes rebuilding and indexing the book. None includes reading or writing the lake.
"""

import random
import sys
import time
from dataclasses import replace
from pathlib import Path

from alphaops.policy.sandbox import Sandbox, Trusted
from alphaops.policy.sandbox_build import guest_file
from alphaops.replay.lockstep import replay

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from plain_engine import PlainEngine
from scenes import Scene

SECONDS, POLICIES, TRADES = 7200, 100, 2000
QUOTER = """
def decide(obs, memory):
    return [cancel_all(), buy("YES", {yes}, {size}, post_only=True), buy("NO", {no}, {size}, post_only=True)]
"""


def market(changes):
    """Twenty levels a side around a spread of 0.49 / 0.51, with 2,000 trades, each reported after its drop."""
    rng = random.Random(1)
    sizes = {(side, depth): 200 for side in ("bid", "ask") for depth in range(20)}

    def price(side, depth):
        return round(0.49 - depth / 100 if side == "bid" else 0.51 + depth / 100, 2)

    sides = [{price(side, depth): 200 for depth in range(20)} for side in ("bid", "ask")]
    scene = Scene(*sides, seconds=SECONDS, every_ms=60_000, cash=10**11)
    for number in range(changes):
        seconds, side = SECONDS * number / changes, rng.choice(["bid", "ask"])
        trades = number % (changes // TRADES) == 0
        depth = min(19, int(rng.expovariate(1.5 if trades else 0.25)))
        traded = rng.randint(1, sizes[side, depth]) if trades and sizes[side, depth] else 0
        sizes[side, depth] = sizes[side, depth] - traded if traded else rng.randint(20, 400)
        getattr(scene, side)(seconds, price(side, depth), sizes[side, depth])
        if traded:
            scene.trade(seconds + 0.05, "SELL" if side == "bid" else "BUY", price(side, depth), traded)
    return scene


def terms(number):
    return {"yes": (49 - number % 3) / 100, "no": (49 - number // 3 % 3) / 100, "size": 5 + number}


def milliseconds(work, replays):
    started = time.process_time()
    result = work()
    return result, 1000 * (time.process_time() - started) / replays


def measure(changes, sandbox):
    scene, first = market(changes), terms(0)
    job = scene.job([QUOTER.format(**terms(number)) for number in range(POLICIES)], sandbox, profile="standard")
    # Compiling the kernels and checking the programs happen once a study, not once a replay.
    replay(job)
    orders = [("buy", {"outcome": o.upper(), "price": first[o], "size": 5, "post_only": True}) for o in ("yes", "no")]
    plain, peer = milliseconds(lambda: PlainEngine(scene, [[("cancel_all", {}), *orders]] * 120, "standard"), 1)
    print(f"\n{changes:,} level changes\n  {'plain engine, no program':28}{peer:9.1f} ms")
    for name, variant in (
        ("sandboxed, 1 policy", replace(job, programs=job.programs[:1])),
        (f"sandboxed, {POLICIES} in lock-step", job),
        (f"trusted, {POLICIES} in lock-step", replace(job, host=Trusted())),
    ):
        outcomes, cost = milliseconds(lambda variant=variant: replay(variant), len(variant.programs))
        if not plain.fills or outcomes[0].net_pnl != plain.net_pnl:
            sys.exit(f"{name}: the engines disagree, or nothing was filled")
        print(f"  {name:28}{cost:9.1f} ms {peer / cost:8,.0f} times the plain engine")


if __name__ == "__main__":
    measure(10_000, Sandbox(guest_file()))
