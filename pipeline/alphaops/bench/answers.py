"""Reads a chat completion. Nothing is repaired or asked again: a bad answer is an observed failure."""

import json
import re
from itertools import islice
from typing import Any, NamedTuple

from alphaops.formats.values import label

_MAX_STARTS = 200
_FENCED = re.compile(r"\s*```[\w]*\n(.*?)\n?```\s*", re.DOTALL)


class NotACompletion(Exception):
    """The endpoint answered, but not with the model's reply. That is an outage, and not the model's fault."""


class Answer(NamedTuple):
    """Columns of the table `candidates`."""

    state: str
    reason: str | None = None
    design: str | None = None
    code: str | None = None
    reply: str | None = None
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def read_completion(body: str) -> Answer:
    try:
        completion = json.loads(body)
        choice = completion["choices"][0]
        message, ending, usage = choice["message"], choice.get("finish_reason"), completion.get("usage") or {}
        content, refusal = message.get("content") or "", message.get("refusal")
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        tokens = [
            count if isinstance(count := usage.get(f"{key}_tokens"), int) else None for key in ("prompt", "completion")
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NotACompletion(f"the endpoint did not send a chat completion: {body!r:.200}") from None
    if ending == "error":
        raise NotACompletion("the endpoint reported an error in the middle of the reply")
    if refusal or ending == "content_filter":
        answer = Answer("no_answer", label(f"the model refused: {refusal or 'content filter'!s:.300}"))
    elif ending == "length":
        answer = Answer("no_answer", "the reply was cut off at the token limit")
    elif not text.strip():
        answer = Answer("no_answer", "the reply is empty")
    else:
        answer = _read_text(text)
    served = label(completion.get("model"))
    return answer._replace(reply=label(text), served_model=served, input_tokens=tokens[0], output_tokens=tokens[1])


def _read_text(text: str) -> Answer:
    found = _object_with_code(text.rpartition("</think>")[2])
    if found is None:
        return Answer("unreadable", 'the reply holds no JSON object with a "code" string')
    fenced = _FENCED.fullmatch(found["code"])
    code = (fenced[1] if fenced else found["code"]).encode(errors="replace").decode()
    return Answer("answered", design=json.dumps(found["design"]) if "design" in found else None, code=code)


def _object_with_code(text: str) -> dict[str, Any] | None:
    """Prose and fences around the object are wording, and so is a bare line break inside a string."""
    decoder = json.JSONDecoder(strict=False)
    for start in islice(re.finditer(r'\{\s*"', text), _MAX_STARTS):
        try:
            value, _ = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if isinstance(value.get("code"), str):
            return dict(value)
    return None
