"""Logs out of JSON, as columns. A log is an object without inner objects, so whatever wraps it need not be parsed."""

from collections.abc import Iterator
from typing import TextIO

import polars as pl

from alphaops.formats.recording import Damaged
from alphaops.units import SECOND

_NUMBERS = {"block_number": "blocknumber", "tx_index": "transactionindex", "log_index": "logindex"}
_TIMES = ("blocktimestamp", "timestamp")
_TEXTS = ("address", "data", "transactionhash", "removed", *_TIMES, *_NUMBERS.values())
_LOG = pl.Struct({**dict.fromkeys(_TEXTS, pl.String), "topics": pl.List(pl.String)})
_BLOCK_CHARACTERS = 4 << 20
_LOGS_PER_PIECE = 200_000


def recognises(head: str) -> bool:
    text = head.lower()
    return text.lstrip()[:1] in "[{" and '"transactionhash"' in text and ('"topics"' in text or '"logsbloom"' in text)


def _number(name: str) -> pl.Expr:
    """Nodes write hex, web3.py writes decimals, and explorers write 0x for zero."""
    text = pl.col(name)
    base = pl.when(text.str.starts_with("0x")).then(16).otherwise(10)
    return text.replace("0x", "0").str.strip_prefix("0x").str.to_integer(base=base, strict=False)


def logs_in(text: str) -> pl.DataFrame:
    """Hex comes in lower case and without 0x. `ts` is null where the node left the block's time out."""
    pieces = pl.Series([text.lower()]).str.split("{").explode()
    objects = "{" + pieces.filter(pieces.str.contains('"topics"', literal=True)).str.split_exact("}", 0).struct[0] + "}"
    try:
        logs = objects.str.json_decode(_LOG).struct.unnest()
    except pl.exceptions.PolarsError as error:
        raise Damaged(f"a log is not valid JSON: {error!s:.200}") from None
    topics = {f"topic{n}": pl.col("topics").list.get(n, null_on_oob=True).str.strip_prefix("0x") for n in range(4)}
    return logs.filter(pl.col("removed").ne_missing("true")).select(
        pl.col("address", "data").str.strip_prefix("0x"),
        tx_hash="0x" + pl.col("transactionhash").str.strip_prefix("0x"),
        ts=pl.coalesce(map(_number, _TIMES)).replace(0, None) * SECOND,
        **{name: _number(key) for name, key in _NUMBERS.items()},
        **topics,
    )


def pieces(file: TextIO) -> Iterator[pl.DataFrame]:
    """A file of any size, cut between transactions."""
    rest, held, opened, closed = "", [logs_in("")], "", ""
    depth = 0
    while block := file.read(_BLOCK_CHARACTERS):
        opened, closed = opened or block.lstrip("\ufeff \t\r\n")[:1], block.rstrip()[-1:] or closed
        depth += block.count("{") - block.count("}")
        whole, brace, after = (rest + block).rpartition("}")
        held.append(logs_in(whole + brace))
        rest = after
        if len(rest) > 16 * _BLOCK_CHARACTERS:
            raise Damaged("it is not a list of logs")
        if sum(map(len, held)) >= _LOGS_PER_PIECE:
            logs = pl.concat(held)
            last = pl.col("tx_hash").eq_missing(pl.col("tx_hash").last())
            held = [logs.filter(last)]
            yield logs.filter(~last)
    if depth > 0 or rest.strip() not in ("", "]") or closed != {"[": "]", "{": "}"}.get(opened):
        raise Damaged("the JSON is cut off")
    yield pl.concat(held)
