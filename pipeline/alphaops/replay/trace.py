"""A hash chain over what a policy saw, decided and got. Equal inputs give an equal hash, in any batch or host."""

import hashlib
import json

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def link(previous: bytes, *entries: object) -> bytes:
    return hashlib.sha256(previous + _encode(entries).encode()).digest()
