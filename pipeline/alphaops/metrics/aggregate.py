"""Figures are averaged within a task, then tasks weigh equally. Intervals are bootstrapped over tasks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from alphaops.states import ReplayState, VerdictState

DRAWS = 10_000
_DRAWS_AT_ONCE = 1_000

# Each figure is the mean of an expression that is null wherever its evidence is missing.
_VERDICT = pl.col("verdict")
_STATE = pl.col("state")
_OF_ATTEMPTS = {"pass_rate": pl.when(VerdictState.PENDING.value != _VERDICT).then(VerdictState.PASS.value == _VERDICT)}
_OF_REPLAYS = {
    "evaluated_share": pl.when(ReplayState.PENDING.value != _STATE).then(ReplayState.EVALUATED.value == _STATE),
    "net_roi_mean": pl.col("net_roi"),
    "settled_roi_mean": pl.col("settled_roi"),
}
_MODEL_GROUPINGS = (["model"], ["model", "arm"], ["model", "task"])
# The columns of replays that the figures come from.
READS = ("model", "arm", "task", "verdict", "policy", "state", "net_roi", "settled_roi")


def figures(verdicts: pl.DataFrame, replays: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """Rows of the table `metrics` for one study. A user's own programs are never pooled with a model's."""
    generated = replays.filter(pl.col("model").is_not_null())
    for keys in _MODEL_GROUPINGS:
        yield from _grouped(verdicts, keys, _OF_ATTEMPTS)
        yield from _grouped(generated, keys, _OF_REPLAYS)
    yield from _grouped(generated, ["model", "verdict"], _OF_REPLAYS)
    yield from _grouped(replays, ["policy"], _OF_REPLAYS)


def _grouped(rows: pl.DataFrame, keys: list[str], metrics: Mapping[str, pl.Expr]) -> Iterator[dict[str, Any]]:
    for metric, expression in metrics.items() if len(rows) else ():
        value = expression.cast(pl.Float64)
        by_task = (
            rows.group_by(*keys, pl.col("task").alias("block"))
            .agg(mean=value.mean(), n_eligible=value.count(), n_planned=pl.len())
            .sort(*keys, "block")
        )
        groups = by_task.group_by(keys, maintain_order=True).agg(
            pl.col("mean").drop_nulls(), pl.col("n_eligible", "n_planned").sum()
        )
        for group in groups.iter_rows(named=True):
            yield {"grouping": ",".join(keys), "metric": metric, **estimate(group.pop("mean")), **group}


def estimate(task_means: Sequence[float]) -> dict[str, Any]:
    """The mean over tasks, with a seeded percentile interval of 95%."""
    if not task_means:
        return {"state": "no_evidence"}
    means = np.array(task_means)
    if len(means) == 1:
        return {"value": float(means[0]), "state": "no_interval"}
    rng = np.random.default_rng(0)
    draws = [rng.choice(means, (_DRAWS_AT_ONCE, len(means))).mean(axis=1) for _ in range(DRAWS // _DRAWS_AT_ONCE)]
    low, high = np.quantile(np.concatenate(draws), [0.025, 0.975])
    return {"value": float(means.mean()), "low": float(low), "high": float(high), "state": "estimated"}
