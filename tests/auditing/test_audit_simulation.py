"""A quick run of the seeded simulation, whose full table is in the results."""

from collections import Counter

import pytest

from benchmarks import audit_simulation
from benchmarks.audit_simulation import BIASED, FAIR, simulate


@pytest.fixture(autouse=True)
def one_deal(monkeypatch):
    monkeypatch.setattr(audit_simulation, "DEALS", 1)


def results(models):
    runs = (simulate(title, kind, model, 2) for title, (model, kinds) in models.items() for kind in kinds)
    return sum(runs, Counter())


def test_fair_models_seldom_raise_an_alarm():
    found = results(FAIR)
    assert found["differs"] <= 0.05 * found.total() and found["clear"] >= 4


def test_a_gap_of_ten_points_is_found_and_never_cleared():
    found = results(BIASED)
    assert found["differs"] >= 0.9 * found.total() and not found["clear"]
