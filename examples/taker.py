"""Buys whichever outcome has risen since the last decision. Try it with --param move=0.02."""

from alphaops import buy


def decide(obs, memory):
    before, memory["mid"] = memory.get("mid"), obs.yes.mid
    if before is None or obs.yes.mid is None or abs(obs.yes.mid - before) < obs.params.get("move", 0.004):
        return []
    outcome, quote = ("YES", obs.yes) if obs.yes.mid > before else ("NO", obs.no)
    return [buy(outcome, price=quote.ask, size=10, tif="FAK")]
