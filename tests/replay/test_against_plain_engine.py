"""The depth engine against a plain one, on seeded random markets and scripts."""

import copy
from collections import Counter, defaultdict
from random import Random
from typing import NamedTuple

import pytest

from alphaops.policy.sandbox import Trusted, TrustedBatch
from alphaops.replay.orders import Fill
from alphaops.replay.outcome import Outcome
from plain_engine import PROFILES, PlainEngine
from scenes import START, Scene, at, micro, replay, script

ONE = 1_000_000
MARKETS = 300
SCRIPTS = 4
SECONDS = 10


class RandomMarket:
    """Writes a Scene. Prices are in thousandths, and times in milliseconds on a coarse grid so that many coincide."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.centre = random.choice([500, 500, 300, 70, 930])
        self.grid = random.choice([50, 50, 250])
        self.levels = {
            "BUY": {self.centre - 10 * n: self.size() for n in range(1, 5)},
            "SELL": {self.centre + 10 * n: self.size() for n in range(1, 5)},
        }
        self.scene = Scene(seconds=SECONDS, **self.facts())
        self.snapshot(-5000)
        gap = random.randrange(0, 9000, self.grid) if random.random() < 0.2 else None
        moves = [self.resize] * 5 + [self.trade] * 8 + [self.cross] * 3 + [self.refill] * 3
        moves += [self.go_stale, self.snapshot, self.lone_print, self.thin_out]
        for ms in sorted(random.randrange(-1500, 10_900, self.grid) for _ in range(random.choice([15, 50, 80]))):
            random.choice(moves)(ms)
        if random.random() < 0.05:
            self.scene.prints.clear()
            self.scene.snapshot(9.5, {0.01: 10}, {0.99: 10})
        if gap is not None:
            self.lose_sight(gap, gap + random.choice([250, 1000]))
        if random.random() < 0.5:
            self.scene.resolve(random.choice([3, 6.2, 8.5, 10, 500, 500]), random.choice([0, 1, 0.5]))

    def facts(self):
        choice = self.random.choice
        return {
            "cash": micro(choice([1000, 1000, 1000, 60])),
            "every_ms": choice([1000, 1000, 500, 250]),
            "fee_rate": micro(choice([0, 0.05, 0.072])),
            "fee_exponent": choice([1, 1, 1, 2]),
            "taker_delay_ms": choice([None, None, 0, 1000, 3000]),
            "tick": choice([None, None, 10_000, 1_000]),
            "ticks": choice([[], [], [(at(-5), 10_000), (at(4.2), 1_000)]]),
        }

    def size(self):
        return self.random.choice([5, 10, 10, 20, 40, round(self.random.uniform(0.005, 60), 6)])

    def side(self):
        return self.random.choice(["BUY", "SELL"])

    def ladder(self, side):
        return sorted(self.levels[side], reverse=side == "BUY")

    def touch(self):
        return max(self.levels["BUY"], default=0), min(self.levels["SELL"], default=1000)

    def change(self, ms, side, price, size, states_touch=None):
        size = round(size, 6)
        self.levels[side][price] = size
        if not size:
            del self.levels[side][price]
        stated = self.random.random() < 0.5 if states_touch is None else states_touch
        touch = tuple(price / 1000 for price in self.touch()) if stated else (None, None)
        (self.scene.bid if side == "BUY" else self.scene.ask)(ms / 1000, price / 1000, size, touch)

    def report(self, ms, side, price, size):
        """A print that hit `side`, by a taker of either token."""
        if self.random.random() < 0.6:
            self.scene.trade(ms / 1000, "SELL" if side == "BUY" else "BUY", price / 1000, size)
        else:
            self.scene.trade(ms / 1000, side, 1 - price / 1000, size, "NO")

    def snapshot(self, ms):
        if self.random.random() < 0.5 and (prices := self.ladder(side := self.side())):
            self.levels[side][self.random.choice(prices)] = self.size()
        bids, asks = ({price / 1000: size for price, size in side.items()} for side in self.levels.values())
        self.scene.snapshot(ms / 1000, bids, asks)

    def resize(self, ms):
        if prices := self.ladder(side := self.side()):
            self.change(ms, side, self.random.choice(prices[:3]), self.size())

    def refill(self, ms):
        for side, sign in (("BUY", -1), ("SELL", 1)):
            price = self.centre + sign * self.random.choice([10, 10, 10, 20, 20, 30, 40] * 3 + [15])
            bid, ask = self.touch()
            if price < ask if side == "BUY" else price > bid:
                self.change(ms, side, price, self.size())

    def thin_out(self, ms):
        for price in self.ladder(side := self.side())[: self.random.choice([1, 2, 9])]:
            self.change(ms, side, price, 0)

    def cross(self, ms):
        """Quotes near the centre. What they overlap goes at once, or a little later, which leaves the book crossed."""
        side, other = self.random.sample(["BUY", "SELL"], 2)
        for price in self.random.sample(range(self.centre - 20, self.centre + 30, 10), self.random.choice([1, 1, 2])):
            self.change(ms, side, price, self.size(), states_touch=False)
            if self.random.random() < 0.9:
                for overlapped in [p for p in self.levels[other] if (p <= price if side == "BUY" else p >= price)]:
                    self.change(ms, other, overlapped, 0)

    def go_stale(self, ms):
        """A best level vanishes with no message but the best prices stated on another change."""
        if len(prices := self.ladder(side := self.side())) > 1:
            size = self.levels[side].pop(prices[0])
            self.change(ms, side, prices[-1], self.size(), states_touch=True)
            if self.random.random() < 0.5:
                self.report(ms + 50, side, prices[0], size)

    def trade(self, ms):
        random, side = self.random, self.side()
        prices = self.ladder(side)[: random.choice([1, 1, 1, 2, 3])]
        taken = {price: self.levels[side][price] for price in prices}
        if not taken:
            return self.refill(ms)
        taken[prices[-1]] = min(taken[prices[-1]], self.size())
        for price, size in taken.items():
            self.change(ms, side, price, self.levels[side][price] - size)
        total = sum(taken.values())
        average = round(sum(price * size for price, size in taken.items()) / total, -1)
        # Some prints are a little off their drops, and some drops hold two matches or a cancel as well.
        parts = random.choice(
            [[total]] * 6 + [[total + 0.01], [total + 0.02], [total / 2] * 2, [total / 3], [total * 2]]
        )
        for size in parts:
            self.report(ms + random.choice([50, 50, 100, 100, 0, -50, 750, 751, -750, -751]), side, average, size)
        return None

    def lone_print(self, ms):
        self.report(ms, self.side(), self.centre + self.random.randrange(-30, 40, 10), self.size())

    def lose_sight(self, start, end):
        scene = self.scene
        scene.facts["spans"] = [(at(-5), START + start - 1), (START + end, at(SECONDS + 5))]
        scene.events = [event for event in scene.events if not start <= event["ts"] - START < end]
        scene.prints = [trade for trade in scene.prints if not start <= trade["ts"] - START < end]


def random_order(random, centre):
    side, outcome = random.choice(["buy", "buy", "sell"]), random.choice(["YES", "NO"])
    fair = centre if outcome == "YES" else 1000 - centre
    aggression = random.choice([-30, -20, -20, -10, -10, -10, -10, 0, 0, 10, 20, 40] * 3 + [-15, 1000])
    terms = {
        "outcome": outcome,
        "price": (fair + aggression * (1 if side == "buy" else -1)) / 1000,
        "size": random.choice([5, 10, 10, 20, 50, 90, 4.99, round(random.uniform(5, 40), 6)]),
        "tif": random.choice(["GTC"] * 6 + ["GTD", "FAK", "FOK"]),
        "post_only": random.random() < 0.2,
    }
    if random.random() < (0.9 if terms["tif"] == "GTD" else 0.1):
        terms["ttl"] = random.choice([0, 0.05, 0.25, 0.5, 1, 1, 2.5, 4])
    if random.random() < 0.02:
        terms["market"] = random.choice(["m", "elsewhere"])
    return side, terms


def random_action(random, centre, step):
    weights = {"order": 60, "cancel": 10, "cancel_all": 5, "group": 4, "split": 4, "merge": 4, "redeem": 3}
    weights |= {"convert": 0.5, "halt": 1.5}
    [name] = random.choices(list(weights), list(weights.values()))
    size = random.choice([0, 5, 10, 33.333333, 100, 2000])
    legs = [random_order(random, centre) for _ in range(2)]
    arguments = {
        "cancel": {"order_id": random.randint(1, 2 + step)},
        "group": {"orders": legs, "all_or_none": random.random() < 0.2},
        "split": {"size": size},
        "merge": {"size": size},
        "convert": {"markets": ["m"], "size": size},
    }
    return legs[0] if name == "order" else (name, arguments.get(name, {}))


def random_decisions(random, centre, steps):
    counts = random.choice([[0, 1, 2, 3], [0, 1, 2, 3], [0, 0, 0, 1]])
    decisions = [[random_action(random, centre, step) for _ in range(random.choice(counts))] for step in range(steps)]
    if random.random() < 0.5:
        decisions[0].insert(0, ("split", {"size": random.choice([25, 200])}))
    return decisions


def random_keys(random):
    choices = {
        "feed_ms": [0, 50, 1250],
        "entry_ms": [0, 250, 1000],
        "cancel_ms": [0, 250, 1500],
        "taker_delay_ms": [0, 250, 750, 1000],
        "depth_share": [0, 0.3, 0.777777],
        "queue_share": [0, 0.333333],
        "cancel_credit": [0.1, 0.5, 0.999999],
        "size_scale": [0.5, 1.7],
        "through": ["full"],
        random.choice(["fee_rate", "fee_bps"]): [0, 0.03, 1],
    }
    keys = {key: random.choice(values) for key, values in choices.items() if random.random() < 0.15}
    if keys.get("fee_bps"):
        keys["fee_bps"] *= 200
    return keys | {"profile": random.choice(list(PROFILES)), "partial_books": random.random() < 0.8}


def source(action):
    name, arguments = action
    if name == "group":
        return f"group({', '.join(map(source, arguments['orders']))}, all_or_none={arguments['all_or_none']})"
    return f"{name}(**{arguments!r})"


class Watching(Trusted):
    """Keeps what each program was shown."""

    def __init__(self):
        self.shown = defaultdict(list)

    def begin(self, setting):
        return WatchedBatch(setting, self.shown)


class WatchedBatch(TrustedBatch):
    def __init__(self, setting, shown):
        super().__init__(setting)
        self.shown, self.sources = shown, []

    def load(self, program):
        self.sources.append(program.source)
        return super().load(program)

    def decide(self, market, accounts):
        for slot, account in accounts:
            self.shown[self.sources[slot]].append((market, account))
        return super().decide(market, accounts)


class Case(NamedTuple):
    name: str
    scene: Scene
    keys: dict
    outcome: Outcome
    shown: list
    plain: PlainEngine


def cases_of(seed):
    market = RandomMarket(seed)
    random, scene = market.random, market.scene
    keys, host = random_keys(random), Watching()
    steps = SECONDS * 1000 // scene.facts["every_ms"]
    scripts = [random_decisions(random, market.centre, steps) for _ in range(SCRIPTS)]
    sources = [
        script(*(", ".join(map(source, actions)) for actions in decisions)) + f"# {number}\n"
        for number, decisions in enumerate(scripts)
    ]
    outcomes = replay(scene.job(sources, host, **keys))
    for number, (decisions, text, outcome) in enumerate(zip(scripts, sources, outcomes, strict=True)):
        plain = PlainEngine(scene, decisions, **keys)
        yield Case(f"seed {seed}, script {number}, {keys}", scene, keys, outcome, host.shown[text], plain)


@pytest.fixture(scope="module")
def cases():
    return [case for seed in range(MARKETS) for case in cases_of(seed)]


def as_plain_view(market, account):
    return {
        "bids": [tuple(level) for level in market.yes_bids],
        "asks": [(ONE - price, size) for price, size in market.no_bids],
        "tick": market.tick,
        "payout": market.yes_payout,
        "cash": account.cash,
        "held": (account.yes_position, account.no_position),
        "orders": [(order[0], order[-1]) for order in account.orders],
    }


def test_both_engines_keep_the_same_journal(cases):
    for case in cases:
        assert list(case.outcome.fills) == case.plain.fills, case.name
        assert list(case.outcome.orders) == case.plain.order_entries(), case.name
        assert list(case.outcome.operations) == case.plain.operations, case.name


def test_both_engines_reach_the_same_state_and_profit(cases):
    for name, _, _, outcome, _, plain in cases:
        expected = (plain.state, plain.net_pnl, plain.settled_pnl)
        assert (outcome.state, outcome.net_pnl, outcome.settled_pnl) == expected, name


def test_both_engines_show_a_policy_the_same_book_and_account(cases):
    for case in cases:
        assert [as_plain_view(*views) for views in case.shown] == case.plain.views, case.name


@pytest.mark.parametrize("profile", PROFILES)
def test_the_random_cases_hold_plenty_of_each_kind_of_fill(cases, profile):
    fills = [fill for case in cases if case.keys["profile"] == profile for fill in case.outcome.fills]
    kinds = Counter(fill.evidence for fill in fills)
    assert min(kinds[kind] for kind in ("depth", "print", "through", "quote")) >= 50, kinds
    assert len({(fill.evidence, fill.outcome, fill.side) for fill in fills}) == 4 * 2 * 2


def test_the_random_cases_hold_every_way_for_an_order_or_a_replay_to_end(cases):
    reasons = defaultdict(set)
    for case in cases:
        for *_, status, reason in case.outcome.orders:
            reasons[status].add(reason)
    assert set(reasons) == {"open", "filled", "expired", "cancelled", "rejected"}
    assert reasons["cancelled"] == {"by_policy", "no_liquidity", "resolved", "book_gap", "book_crossed", "self_cross"}
    assert len(reasons["rejected"]) == 14
    states = {case.outcome.state for case in cases}
    assert states == {"evaluated", "no_orders", "no_fill", "unvalued", "input_unavailable"}


def ledger(case):
    """Cash, YES and NO after each instant, from the journal alone."""
    journal = sorted([*case.outcome.fills, *case.outcome.operations], key=lambda entry: entry.ts)
    balance = Counter(cash=case.scene.facts["cash"])
    balances = {0: (balance["cash"], 0, 0)}
    for entry in journal:
        if isinstance(entry, Fill):
            sign = 1 if entry.side == "BUY" else -1
            balance["cash"] -= sign * (entry.price * entry.shares // ONE) + entry.fee
            balance[entry.outcome] += sign * entry.shares
        elif entry.status == "done" and entry.action == "redeem":
            balance = Counter(cash=balance["cash"] + entry.size)
        elif entry.status == "done":
            made = entry.size if entry.action == "split" else -entry.size
            balance.update(cash=-made, YES=made, NO=made)
        balances[entry.ts] = (balance["cash"], balance["YES"], balance["NO"])
    return list(balances.items())


def test_cash_and_shares_follow_from_the_journal_and_are_never_negative(cases):
    for case in cases:
        balances = ledger(case)
        assert min(min(balance) for _, balance in balances) >= 0, case.name
        for market, account in case.shown:
            seen = market.ts - case.plain.keys["feed_ms"]
            # Without latency, that instant's entries may be the result of this very decision.
            if market.ts == seen and seen in dict(balances):
                continue
            cash, yes, no = [balance for ts, balance in balances if ts <= seen][-1]
            assert (account.yes_position, account.no_position) == (yes, no), case.name
            assert 0 <= account.cash <= cash and (account.orders or account.cash == cash), case.name
        if case.outcome.settled_pnl is not None:
            (cash, yes, no), payout = balances[-1][1], case.scene.facts["yes_payout"]
            worth = cash + (yes * payout + no * (ONE - payout)) // ONE
            assert case.outcome.settled_pnl == worth - case.scene.facts["cash"], case.name


def test_no_fill_is_outside_its_orders_terms(cases):
    for case in cases:
        for order_id, ts, _, side, limit, size, tif, post_only, filled, _, _ in case.outcome.orders:
            fills = [fill for fill in case.outcome.fills if fill.order_id == order_id]
            assert sum(fill.shares for fill in fills) == filled <= size, case.name
            assert tif != "FOK" or filled in (0, size), case.name
            for fill in fills:
                assert fill.shares > 0 and ts <= fill.ts <= case.scene.facts["end_ts"], case.name
                if fill.liquidity == "maker":
                    assert (fill.price, fill.fee) == (limit, 0) and tif in ("GTC", "GTD"), case.name
                else:
                    assert not post_only and (fill.price <= limit if side == "BUY" else fill.price >= limit), case.name


def with_another_future(scene, other, ts):
    """The first scene up to `ts` and the second from then on, where the market also resolves just after `ts`."""
    spliced = copy.deepcopy(scene)
    for rows in ("events", "prints"):
        past = [row for row in getattr(scene, rows) if row["ts"] <= ts]
        setattr(spliced, rows, past + [row for row in getattr(other, rows) if row["ts"] > ts])
    facts = spliced.facts
    facts["spans"] = [(start, min(end, ts + 2000)) for start, end in facts["spans"] if start <= ts + 2000]
    if facts["ticks"]:
        facts["ticks"] = [*(tick for tick in facts["ticks"] if tick[0] <= ts), (ts + 1, 100)]
    if facts.get("settled_at", ts + 1) > ts:
        facts |= {"settled_at": ts + 1, "yes_payout": 250_000}
    return spliced


@pytest.mark.parametrize("profile", PROFILES)
def test_what_happens_later_changes_nothing_that_a_policy_sees_of_the_market(profile):
    def markets_shown(scene):
        host = Watching()
        replay(scene.job([script()], host, profile=profile, partial_books=True))
        return [market for market, _ in host.shown[script()]]

    for seed in range(20):
        scene, decided_at = RandomMarket(seed).scene, at(1 + seed % 8)
        spliced = with_another_future(scene, RandomMarket(seed + 1).scene, decided_at - PROFILES[profile][0])
        before, after = markets_shown(scene), markets_shown(spliced)
        steps = (decided_at - START) // scene.facts["every_ms"] + 1
        assert len(before) > steps and before[:steps] == after[:steps], seed
        assert before != after, seed
