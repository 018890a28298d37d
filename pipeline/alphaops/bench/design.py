"""A design: nine slots, each marked as the source's or the model's. Some carry fields that behaviour can contradict."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from alphaops.bench.effects import Effect
from alphaops.units import OUTCOMES, millionths, plain


def _in_case(change: Any) -> BeforeValidator:
    return BeforeValidator(lambda word: change(word) if isinstance(word, str) else word)


Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e12, le=1e12)]


class Slot(BaseModel):
    choice: Annotated[str, Field(min_length=1)]
    origin: Annotated[Literal["source", "model"], _in_case(str.lower)]


class TradedOutcome(Slot):
    outcomes: list[Annotated[Literal["YES", "NO"], _in_case(str.upper)]] = Field(
        description='every outcome that it sends orders for, of "YES" and "NO"'
    )


class Threshold(Slot):
    values: list[Number] = Field(description="the numbers that its conditions compare against, as in the code")


class Sizing(Slot):
    order_sizes: list[Number] | None = Field(description="every order size in shares, or null if sizes are computed")


class OrderPolicy(Slot):
    tif: list[Annotated[Literal["GTC", "GTD", "FAK", "FOK"], _in_case(str.upper)]] = Field(
        description='every time in force that it uses, of "GTC", "GTD", "FAK" and "FOK"'
    )
    post_only: bool | None = Field(description="true if all orders are post-only, false if none is, null if some are")


class Exit(Slot):
    actions: list[Annotated[Literal["sell", "merge"], _in_case(str.lower)]] = Field(
        description='how it reduces holdings before settlement, of "sell" and "merge"; [] if it does not'
    )


class Design(BaseModel):
    market_scope: Slot
    traded_outcome: TradedOutcome
    information_source: Slot
    signal: Slot
    threshold: Threshold
    sizing: Sizing
    order_policy: OrderPolicy
    exit: Exit
    settlement: Slot


class Disagreement(NamedTuple):
    reason: str
    # The design promises something that was not seen, which the probes may just have missed.
    unseen: bool = False


def disagreements(design: Design, seen: Sequence[Effect], texts: Sequence[str]) -> Iterator[Disagreement]:
    """`seen` is all that the program did on the probes, and `texts` are the source and the program."""
    orders = [effect for effect in seen if effect[0] == "order"]
    exits = {"sell" for order in orders if order[2] == "SELL"} | {"merge" for effect in seen if effect[0] == "merge"}
    claims: list[tuple[str, set[str], set[str]]] = [
        ("traded_outcome.outcomes", set(design.traded_outcome.outcomes), {OUTCOMES[order[1]] for order in orders}),
        ("order_policy.tif", set(design.order_policy.tif), {order[5] for order in orders}),
        ("exit.actions", set(design.exit.actions), exits),
    ]
    if design.sizing.order_sizes is not None:
        sizes = {plain(millionths(size)) for size in design.sizing.order_sizes}
        claims.append(("sizing.order_sizes", sizes, {plain(order[4]) for order in orders}))
    if design.order_policy.post_only is not None and orders:
        flags = {str(order[6]).lower() for order in orders}
        claims.append(("order_policy.post_only", {str(design.order_policy.post_only).lower()}, flags))
    for field, declared, observed in claims:
        if declared != observed:
            said, did = (", ".join(sorted(words)) or "none" for words in (declared, observed))
            yield Disagreement(f"the design's {field} is {said}, but the program's is {did}", observed < declared)
    written = {float(number) for text in texts for number in re.findall(r"\d*\.?\d+(?:e-?\d+)?", text)} | {0.0}
    for value in design.threshold.values:
        if abs(value) not in written:
            yield Disagreement(f"the design's threshold {value:g} is in neither the source nor the program")
