import numpy as np
import pytest
from scipy.special import stdtrit

from bench.analysis.student import two_sided_t


@pytest.mark.parametrize("tails", [0.05, 0.03, 0.02, 0.006, 1e-3, 1e-4, 1e-6])
def test_quantiles_equal_scipys(tails):
    freedom = np.array([1, *np.arange(2, 12, 0.05), *np.geomspace(12, 1e6, 50)])
    assert two_sided_t(freedom, tails) == pytest.approx(stdtrit(freedom, 1 - tails / 2), rel=5e-4)
