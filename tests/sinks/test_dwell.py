import pytest

from teasense import Clock, Decision
from teasense.sinks import dwell
from teasense.sinks.base import StatusSnapshot


@pytest.fixture
def filter_context(monkeypatch):
    """A function that passes a decision through a 10 s dwell at `now`, and returns the resulting context."""
    dwell_filter = dwell.DwellFilter(10)

    def send_snapshot(now, context, decision_time=None, contexts=("a", "b"), is_connected=True):
        monkeypatch.setattr(dwell, "monotonic", lambda: now)
        decision = Decision(now if decision_time is None else decision_time, context, 0.9)
        status = StatusSnapshot(decision, decision_time is None, contexts, is_connected, False, Clock())
        return dwell_filter.filter_status(status).decision.context

    return send_snapshot


def test_short_context_is_withheld(filter_context):
    decided = "a" + "b" * 10 + "a" + "b" * 12
    assert "".join(map(filter_context, range(99), decided, strict=False)) == "a" * 22 + "bb"


def test_dwell_ends_between_the_decisions_of_a_silent_home(filter_context):
    assert [filter_context(0, "a"), filter_context(1, "b"), filter_context(11, "b", 1)] == ["a", "a", "b"]


def test_rename_passes_at_once(filter_context):
    assert [filter_context(0, "a"), filter_context(1, "c", 0, contexts=("c", "b"))] == ["a", "c"]


def test_context_from_before_an_outage_is_not_restored(filter_context):
    filter_context(0, "a")
    filter_context(60, "a", 0, is_connected=False)
    filter_context(61, "a", 0)
    assert filter_context(62, "b") == "b"
