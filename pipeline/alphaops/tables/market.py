"""The market's history, merged over all sources."""

from alphaops.states import BookState, CoverageState
from alphaops.tables.table import Table, amount, count, flag, price, text, time, word
from alphaops.units import OUTCOMES

SIDES = ("BUY", "SELL")
# Strongest first.
EVIDENCE = ("chain", "gamma", "clob", "feed", "import")
# A snapshot is a marker row followed by its levels. A top_snapshot is one cut to the best levels.
BOOK_EVENT_KINDS = ("change", "level", "snapshot", "top_snapshot", "touch", "gap")

MARKETS = Table(
    "markets",
    "One binary market.",
    {
        "market_id": text("The condition id, or the name that a map gave"),
        "question": text("The question", null=True),
        "yes_token": text("The token of outcome 0", null=True),
        "no_token": text("The token of outcome 1", null=True),
        "yes_label": text("The venue's name for outcome 0, such as Up", null=True),
        "no_label": text("The venue's name for outcome 1", null=True),
        "slug": text("The market's name in the venue's addresses", null=True),
        "category": text("The fee category, in lower case", null=True),
        "neg_risk": flag("Whether it is a leg of a neg-risk event", null=True),
        "event_id": text("Gamma's id of its event", null=True),
        "scheduled_end": time("The scheduled end, which is not the time of settlement", null=True),
        "tick": price("The tick in metadata read while the market was open", null=True),
        "min_size": amount("The smallest order, in shares", null=True),
        "fee_rate": price("The taker fee rate in its metadata", null=True),
        "fee_exponent": count("The exponent of the fee curve", null=True),
        "taker_delay_ms": count("How long a marketable order waits", null=True),
    },
    unique=["market_id"],
)

TAPE = Table(
    "tape",
    "One print, from the aggressor's side, counted once however many files hold it.",
    {
        "ts": time("When the venue reported it"),
        "block_ts": time("The time of its block; null without chain evidence", null=True),
        "market_id": text("The market; null until the token's metadata is imported", null=True),
        "token_id": text("The aggressor's token; null if a user's table has no tokens", null=True),
        "outcome": word("That token's outcome", OUTCOMES, null=True),
        "side": word("The aggressor's side", SIDES),
        "price": price("The price of that token"),
        "shares": amount("The size"),
        "yes_price": price("The price on the YES axis", null=True),
        "tx_hash": text("The settling transaction", null=True),
        "log_index": count("The log's index; null without chain evidence", null=True),
        "evidence": word("Where it was seen", ("chain", "feed")),
        "ordering": word("Whether its place among the prints of its instant is known", ("exact", "degraded")),
    },
)

BOOK_EVENTS = Table(
    "book_events",
    "One book message on the YES axis, with mirrored rows counted once.",
    {
        "ts": time("The venue's time"),
        "market_id": text("The market"),
        "kind": word("A snapshot is followed by its levels; a touch only states the best prices", BOOK_EVENT_KINDS),
        "side": word("BUY is the bid side", SIDES, null=True),
        "price": price("The level's price", null=True),
        "size": amount("The level's new total; 0 removes it", null=True),
        "best_bid": price("The stated best bid; 0 is an empty side", null=True),
        "best_ask": price("The stated best ask; 1 is an empty side", null=True),
    },
)

BOOK_CLOSES = Table("book_closes", "Each known book at the end of an hour, as a snapshot.", BOOK_EVENTS.columns)

BOOK_TOP = Table(
    "book_top",
    "One change of a market's best levels, on the YES axis. It holds until the next row or the end of coverage.",
    {
        "ts": time("The venue's time"),
        "market_id": text("The market"),
        "bid": price("The best bid; null if there is none", null=True),
        "bid_size": amount("Shares at the best bid", null=True),
        "ask": price("The best ask; null if there is none", null=True),
        "ask_size": amount("Shares at the best ask", null=True),
        "state": word("The book's state", BookState),
    },
)

BOOK_STATES = Table(
    "book_states",
    "A change in how much is known of a book.",
    {"ts": time("When"), "market_id": text("The market"), "state": word("From then on", BookState)},
)

SETTLEMENTS = Table(
    "settlements",
    "One market with payout evidence. A market that is absent here is unsettled or unknown, not worthless.",
    {
        "market_id": text("The market"),
        "yes_payout": price("What a YES share pays"),
        "no_payout": price("What a NO share pays"),
        "settled_at": time("The earliest time given for this payout; null if no source gave one", null=True),
        "evidence": word("The strongest source", EVIDENCE),
        "conflicting": flag("Whether another source gave another payout"),
    },
    unique=["market_id"],
)

COVERAGE = Table(
    "coverage",
    "One interval of one source.",
    {
        "source": text("feed (a recording or a table of books), clob (/book replies) or trades (a table of trades)"),
        "market_id": text("The market; null for every market", null=True),
        "start_ts": time("The start"),
        "end_ts": time("The end"),
        "state": word("What is held for the interval", CoverageState),
        "reason": text("Why it is not complete", null=True),
    },
)

QUARANTINE = Table(
    "quarantine",
    "One input row that was not used.",
    {
        "source": text("The file's name"),
        "location": text("The line or row"),
        "reason": text("What is wrong with it"),
        "raw": text("The row, cut to 2,000 characters; the lake keeps the whole file"),
    },
)
