"""Joins the best bid of each outcome, and merges the pairs that it gets."""

from alphaops import buy, cancel_all, merge


def decide(obs, memory):
    actions = [cancel_all()]
    pairs = min(obs.yes.position, obs.no.position)
    if pairs > 0:
        actions.append(merge(pairs))
    for outcome, quote in (("YES", obs.yes), ("NO", obs.no)):
        if quote.bid is not None and quote.position - pairs < 50:
            actions.append(buy(outcome, price=quote.bid, size=10, post_only=True))
    return actions
