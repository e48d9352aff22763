import math

import numpy as np
import pytest

from t2t.data.mixing import Mixing

SIZES = [1e7, 1e5, 100, 0]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1e7**0.3, 1e5**0.3, 100**0.3, 0]),
        ({"method": "proportional"}, SIZES),
        ({"method": "capped"}, [2**21, 1e5, 100, 0]),
        ({"temperature": 2, "size_cap": 10_000}, [100, 100, 10, 0]),
    ],
)
def test_rates_follow_the_published_formulas(settings, weights):
    shares = Mixing(**settings, max_epochs=math.inf).shares(SIZES, 1e6)
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)))


def test_unimax_serves_the_smallest_first():
    drawn = Mixing(method="unimax", max_epochs=2).shares([1000, 10, 200, 30], 500) * 500
    np.testing.assert_allclose(drawn, [210, 20, 210, 60])


def test_a_capped_language_hands_its_share_on():
    drawn = Mixing(max_epochs=4).shares(SIZES, 1e6) * 1e6
    assert drawn[2] == pytest.approx(400) and drawn.sum() == pytest.approx(1e6)
    assert drawn[0] / drawn[1] == pytest.approx(100**0.3)


def test_a_run_too_long_for_the_cap_repeats_all_alike():
    np.testing.assert_allclose(Mixing(max_epochs=4).shares([90, 10], 1000), [0.9, 0.1])
