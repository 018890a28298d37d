"""Calls to OpenAI-compatible endpoints. Keys and keyed URLs come from the environment and go nowhere else."""

import os
from typing import Any

from alphaops.bench.prompts import Messages
from alphaops.bench.study import Model
from alphaops.errors import BadInput

_OPENAI_URL = "https://api.openai.com/v1"


class Outage(Exception):
    """The call did not reach the model or did not come back. It is tried again, and never counts against the model."""


def _from_environment(model: Model, variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise BadInput(f"model {model.name}: the environment variable {variable} is not set")
    return value


class Endpoint:
    def __init__(self, model: Model) -> None:
        import openai

        self._model = model
        url = _from_environment(model, model.base_url_env) if model.base_url_env else model.base_url or _OPENAI_URL
        self._is_openai = url.rstrip("/") == _OPENAI_URL
        # OpenAI's key goes to no other host unless the study names it.
        variable = model.api_key_env or ("OPENAI_API_KEY" if self._is_openai else None)
        key = _from_environment(model, variable) if variable else None
        self._secrets = [secret for secret in (key, model.base_url_env and url) if secret]
        self._client = openai.OpenAI(
            base_url=url, api_key=key or "none", max_retries=model.retries, timeout=model.timeout_seconds
        )

    def ask(self, messages: Messages) -> str:
        """The body of the reply, unparsed."""
        import openai

        model = self._model
        # OpenAI's newer models refuse max_tokens, and some other servers know only that.
        limit = "max_completion_tokens" if self._is_openai else "max_tokens"
        request: dict[str, Any] = {"model": model.model or model.name, "messages": messages, limit: model.max_tokens}
        if model.temperature is not None:
            request["temperature"] = model.temperature
        try:
            return str(self._client.chat.completions.with_raw_response.create(**request).text)
        except openai.APIStatusError as error:
            reason = f"the endpoint answered {error.status_code}: {self.redact(error.response.text):.300}"
        except openai.APITimeoutError:
            reason = f"the endpoint did not answer within {model.timeout_seconds:g} s"
        except openai.OpenAIError:
            reason = f"could not reach {model.base_url or model.base_url_env or _OPENAI_URL}"
        raise Outage(reason)

    def redact(self, text: str) -> str:
        """Some servers quote the key that they refuse."""
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text
