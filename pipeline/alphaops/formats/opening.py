"""Opens a file, gzipped or not, and looks at its start."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from alphaops.formats.recording import Damaged
from alphaops.userfiles import encoding_of

_HEAD_BYTES = 1 << 16


class Head(NamedTuple):
    parquet: bool
    encoding: str
    text: str


@contextmanager
def binary(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Damaged(f"the gzip file is cut off or damaged: {error}") from None
    except OSError as error:
        raise Damaged(str(error.strerror or error)) from None


@contextmanager
def text(path: Path, encoding: str) -> Iterator[TextIO]:
    with binary(path) as file, io.TextIOWrapper(file, encoding, errors="replace", newline="") as decoded:
        yield decoded


def head(path: Path) -> Head:
    with binary(path) as file:
        start = file.read(_HEAD_BYTES)
        if start.startswith(b"PAR1") and not isinstance(file, gzip.GzipFile):
            return Head(True, "", "")
    # A cut in the middle of a character would hide the encoding.
    encoding = encoding_of(start.rstrip(bytes(range(128, 256))) if len(start) == _HEAD_BYTES else start) or "utf_8"
    return Head(False, encoding, start.decode(encoding, "replace").removeprefix("\ufeff"))
