import numpy as np
import pytest

import v1circuits as vc

Y, X = np.mgrid[-3:4, -3:4]
ENVELOPE = np.exp(-(X**2 + Y**2) / (2 * 1.5**2))
DISC = np.hypot(Y, X) <= 3.5


@pytest.mark.parametrize(("phase", "carrier"), [(0, np.cos), (90, np.sin)])
@pytest.mark.parametrize("balance", ["disc", "square", "envelope"])
def test_each_balance_takes_the_mean_out_in_its_own_way(balance, phase, carrier):
    wave = carrier(2 * np.pi * X / 5)
    gabor = ENVELOPE * wave
    expected = {
        "disc": np.where(DISC, gabor - gabor[DISC].mean(), 0),
        "square": gabor - gabor.mean(),
        "envelope": ENVELOPE * (wave - np.average(wave, weights=ENVELOPE)),
    }[balance]
    vertical = vc.gabor_bank(2, 7, 5, 1.5, 1, phase, balance=balance)[1, 0]
    np.testing.assert_allclose(vertical, expected / np.linalg.norm(expected), rtol=0, atol=1e-12)


def test_a_misspelt_balance_is_named():
    with pytest.raises(vc.V1CircuitsError, match="did you mean 'disc'"):
        vc.gabor_bank(balance="disk")
