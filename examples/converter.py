"""Buys a NO in every leg of an event when the set costs less than it converts to. Run it with --scope event."""

from alphaops import buy, convert, group

SIZE = 20


def decide(obs, memory):
    legs = {obs.market_id: obs, **obs.siblings}
    if not obs.can_convert or any(leg.no.ask is None for leg in legs.values()):
        return []
    sets = min(leg.no.position for leg in legs.values())
    actions = [convert(legs, sets)] if sets else []
    cost = sum(leg.no.ask * (1 + leg.fee_rate * (1 - leg.no.ask)) for leg in legs.values())
    if cost < len(legs) - 1:
        orders = [buy("NO", leg.no.ask, SIZE, market=market_id) for market_id, leg in legs.items()]
        actions.append(group(*orders, all_or_none=True))
    return actions
