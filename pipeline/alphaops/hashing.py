"""Work is keyed by a hash of its inputs."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A 128-bit key of plain values, as lower-case 0x text."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return "0x" + hashlib.sha256(text.encode()).hexdigest()[:32]
