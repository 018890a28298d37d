"""A condition's token ids. The chain logs no link between the two, and the hash cannot be inverted."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from eth_hash.auto import keccak
from gmpy2 import jacobi

# The collateral inside a token id is never pUSD, also after the exchanges moved to it.
USDC_E = "0x2791bca1f2de4661ed88a30c99a7a9449aa84174"
WRAPPED_COLLATERAL = "0x3a3bd7bb9528e159577f7c2e685cc81a765002e2"
# The field of the curve alt_bn128, on which ConditionalTokens places its collections.
_PRIME = 21888242871839275222246405745257275088696311157297823662689037894645226208583
_COMBO_MODULE = 3


def condition_id(oracle: str, question_id: str) -> str:
    return "0x" + keccak(bytes.fromhex(oracle[2:] + question_id[2:]) + (2).to_bytes(32)).hex()


def _token(condition: str, index_set: int, collateral: str) -> str:
    hashed = int.from_bytes(keccak(bytes.fromhex(condition[2:]) + index_set.to_bytes(32)))
    x = (hashed + 1) % _PRIME
    while jacobi(x**3 + 3, _PRIME) < 0:
        x = (x + 1) % _PRIME
    collection = x | (hashed >> 255) << 254
    return str(int.from_bytes(keccak(bytes.fromhex(collateral[2:]) + collection.to_bytes(32))))


@lru_cache(maxsize=1 << 17)
def of_condition(condition: str, neg_risk: bool) -> tuple[str, str]:
    collateral = WRAPPED_COLLATERAL if neg_risk else USDC_E
    return _token(condition, 1, collateral), _token(condition, 2, collateral)


def ctf_market(condition: str, neg_risk: bool) -> dict[str, Any]:
    """A row of recorded_markets."""
    yes, no = of_condition(condition, neg_risk)
    return {"market_id": condition, "yes_token": yes, "no_token": no, "neg_risk": neg_risk, "source": "chain"}


def v3_market(token: int) -> dict[str, Any]:
    """The same for the newer ledger, whose token id is the condition id with the outcome in its last byte."""
    condition = token >> 8 << 8
    tokens = {"yes_token": str(condition), "no_token": str(condition + 1)}
    return {"market_id": f"0x{condition:064x}", **tokens, "source": "chain"}


def may_be_combo(token: str) -> bool:
    """Parlays are listed nowhere. Their ids have the module in the top byte and zeros before the outcome."""
    return int(token) >> 248 == _COMBO_MODULE and int(token) & 0xFFFFFE == 0


def proven_markets(pairs: Iterable[tuple[str, str]]) -> list[dict[str, Any]]:
    """From pairs of a market id and a token, the markets whose id does give that token."""
    found = {}
    for market_id, token in pairs:
        try:
            condition, number = bytes.fromhex(market_id.removeprefix("0x")), int(token)
        except ValueError:
            continue
        if len(condition) != 32 or not market_id.startswith("0x"):
            continue
        if condition[-1] == 0 and number - int.from_bytes(condition) in (0, 1):
            found[market_id] = v3_market(number)
        elif token in of_condition(market_id, False):
            found[market_id] = ctf_market(market_id, False)
        elif token in of_condition(market_id, True):
            found[market_id] = ctf_market(market_id, True)
    return [found[market_id] for market_id in sorted(found)]
