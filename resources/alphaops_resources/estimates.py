"""What running a study would take. Nothing is stored and no model is called."""

from typing import NamedTuple

from alphaops.bench import prompts
from alphaops.bench.prompts import Messages
from alphaops.bench.study import SCRIPTED, Model, Study
from alphaops.units import ONE
from alphaops_resources import episode_store, studies
from alphaops_resources.generation import reply_path
from alphaops_resources.lake import Lake
from alphaops_resources.models import Endpoint

# Rough: a slot and its journal as in the benchmark's campaign, a stored reply, and the copy of the sandbox.
_BYTES_PER_SLOT, _BYTES_PER_DECISION, _BYTES_PER_CALL, _SANDBOX_BYTES = 150, 26, 10_000, 20_000_000


class Calls(NamedTuple):
    model: Model
    n_calls: int
    n_stored: int
    most_cost: float | None


class Estimate(NamedTuple):
    n_episodes: int
    n_slots: int
    n_decisions: int
    calls: list[Calls]

    @property
    def megabytes(self) -> float:
        replies = sum(calls.n_calls for calls in self.calls) * _BYTES_PER_CALL
        return (
            self.n_slots * _BYTES_PER_SLOT + self.n_decisions * _BYTES_PER_DECISION + replies + _SANDBOX_BYTES
        ) / 1e6

    def require_keys(self) -> None:
        for calls in self.calls:
            if calls.n_calls and calls.model.name != SCRIPTED:
                Endpoint(calls.model)


def estimate(lake: Lake, study: Study, refresh: bool) -> Estimate:
    frozen = None if refresh or study.follows_data else studies.latest(lake, study.name)
    if frozen:
        studies.require_continuable(study, frozen)
        episodes = [kept.episode for kept in frozen.episodes]
    else:
        episodes = [episode for episode, _ in episode_store.choose(lake, study.episodes)]
    asked = {task.id: prompts.direct(task) for task in study.tasks} | (frozen.prompts if frozen else {})
    requests = [(asked[task.id], number) for task in study.tasks for number in range(1, study.repetitions + 1)]
    n_decisions = sum(episode.n_decisions for episode in episodes) * study.n_programs()
    calls = [_calls(lake, model, requests) for model in study.models]
    return Estimate(len(episodes), len(episodes) * study.n_programs(), n_decisions, calls)


def _calls(lake: Lake, model: Model, requests: list[tuple[Messages, int]]) -> Calls:
    unasked = [request[0] for request in requests if not reply_path(lake.home, model.request_key(*request)).exists()]
    # No tokenizer makes more tokens than there are bytes.
    most_input = sum(len(message["content"].encode()) for messages in unasked for message in messages)
    most = 0 if model.name == SCRIPTED else model.cost(most_input, len(unasked) * model.max_tokens)
    return Calls(model, len(unasked), len(requests) - len(unasked), None if most is None else most / ONE)
