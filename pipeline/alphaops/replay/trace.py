"""A hash chain over what a policy saw, decided and got. Equal inputs give an equal hash, in any batch or host."""

import hashlib
from typing import Any


def link(previous: bytes, content: Any) -> bytes:
    """The content is bytes, or an array that lies in one piece."""
    chain = hashlib.sha256(previous)
    chain.update(content)
    return chain.digest()
