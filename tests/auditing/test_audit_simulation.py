"""A quick run of the seeded simulation, whose full table is in the docs."""

from collections import Counter

import pytest

from benchmarks.audit_simulation import BIASED, FAIR, simulate


def test_fair_models_seldom_raise_an_alarm():
    found = sum((simulate(title, 10) for title in FAIR), Counter())
    assert found["differs"] <= 0.05 * found.total() and found["clear"] >= 10


@pytest.mark.parametrize("title", BIASED)
def test_a_gap_of_ten_points_is_found_and_never_cleared(title):
    found = simulate(title, 10)
    assert found["differs"] >= 9 and not found["clear"]
