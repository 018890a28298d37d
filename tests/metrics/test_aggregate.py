import pytest

from alphaops.metrics.aggregate import estimate, figures
from alphaops.tables.results import REPLAYS, VERDICTS


def figure(metric, verdicts=(), replays=()):
    rows = figures(
        VERDICTS.frame({"model": "m"} | row for row in verdicts), REPLAYS.frame({"model": "m"} | row for row in replays)
    )
    [row] = [row for row in rows if (row["grouping"], row["metric"]) == ("model", metric)]
    return row.get("value"), row["n_eligible"], row["n_planned"], row["state"]


def test_tasks_weigh_equally_however_many_replays_they_have():
    returns = [("a", 0.1), ("a", 0.2), ("a", 0.3), ("b", -0.4), ("b", None), ("c", None)]
    replays = [{"task": task, "net_roi": roi} for task, roi in returns]
    assert figure("net_roi_mean", replays=replays) == (pytest.approx((0.2 - 0.4) / 2), 4, 6, "estimated")


def test_no_evidence_is_a_state_and_not_a_zero():
    assert figure("net_roi_mean", replays=[{"task": "a", "state": "no_fill"}]) == (None, 0, 1, "no_evidence")


def test_a_pending_attempt_is_outside_the_pass_rate_and_a_refusal_inside():
    verdicts = [{"task": "a", "verdict": verdict} for verdict in ("pass", "no_answer", "pending", "pending")]
    assert figure("pass_rate", verdicts) == (0.5, 2, 4, "no_interval")


def test_the_interval_is_near_the_normal_one_for_many_tasks():
    # A hundred means of 0 or 1 have a standard error of 0.05.
    found = estimate([0, 1] * 50)
    assert (found["low"], found["high"]) == pytest.approx((0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05), abs=0.011)
