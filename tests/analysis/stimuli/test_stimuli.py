import numpy as np
import pytest

from v1circuits import gabor_bank
from v1circuits.analysis import stimuli as st
from v1circuits.errors import ImageError, LimitError

KINDS = [st.grating, st.plaid, st.centre_surround, st.bar, st.spot, st.noise]


@pytest.mark.parametrize("stimulus", KINDS)
def test_a_stimulus_is_an_image_that_is_blank_at_no_contrast(stimulus):
    image = stimulus((20, 31))
    assert image.shape == (20, 31) and image.dtype == np.float32
    assert 0 <= image.min() < image.max() <= 1
    others = {st.plaid: {"mask_contrast": 0}, st.centre_surround: {"surround_contrast": 0}}
    assert (stimulus(9, contrast=0, **others.get(stimulus, {})) == st.blank(9)).all()


def test_a_grating_has_the_frequency_contrast_and_phase_asked_for():
    column = st.grating(64, frequency=5 / 64, phase=30, contrast=0.4, centre=(0, 0))[:, 7]
    spectrum = np.fft.rfft(column) / 64
    assert spectrum[0] == pytest.approx(0.5)
    assert spectrum[5] == pytest.approx(0.1 * np.exp(-1j * np.radians(30)), abs=1e-7)


def test_orientation_runs_anticlockwise_as_the_filters_do():
    assert (np.fliplr(st.bar(11, 45, width=1)).diagonal() > 0.999).all()
    for k in range(4):
        for image in (st.grating(11, 45 * k, 0.18), st.bar(11, 45 * k)):
            assert (gabor_bank()[:, 0] * image).sum(axis=(1, 2)).argmax() == k


def test_a_disc_and_its_annulus_make_the_whole_grating():
    disc, annulus = st.grating(41, 30, diameter=15.3), st.grating(41, 30, inner=15.3)
    np.testing.assert_allclose(disc + annulus - 0.5, st.grating(41, 30), atol=1e-6)
    np.testing.assert_allclose(
        st.centre_surround(41, 30, diameter=15.3), st.grating(41, 30), atol=1e-6
    )


def test_a_surround_is_turned_and_parted_from_the_centre():
    image = st.centre_surround(41, diameter=10, gap=4, surround_angle=90, surround_contrast=0.5)
    radius = np.hypot(*np.indices((41, 41)) - 20)
    assert (image[radius < 4.5] == st.grating(41)[radius < 4.5]).all()
    assert (image[(radius > 5.5) & (radius < 8.5)] == 0.5).all()
    assert (image[radius > 9.5] == st.grating(41, 90, contrast=0.5)[radius > 9.5]).all()


def test_spots_and_bars_have_their_areas():
    def area(image):
        return (2 * image - 1).sum()

    assert area(st.spot(41, 20, inner=10)) == pytest.approx(75 * np.pi, rel=0.01)
    assert area(st.bar(41, 25, width=4, length=20, contrast=-1)) == pytest.approx(-80, rel=0.01)
    assert st.bar(11, width=1, offset=2)[:, 0].argmax() == 7


def test_a_plaid_is_the_sum_of_its_gratings():
    plaid = st.plaid(21, 10, phase=20, contrast=0.3, mask_contrast=0.6, mask_speed=3)
    parts = st.grating(21, 10, phase=20, contrast=0.3) + st.grating(21, 100, phase=60, contrast=0.6)
    np.testing.assert_allclose(plaid, parts - 0.5, atol=1e-6)


def test_a_grating_drifts_one_wavelength_in_a_cycle():
    frames = st.drifting(st.grating, 16, frames=8, cycles=2, frequency=1 / 8)
    assert len(frames) == 16
    for k, frame in enumerate(frames):
        np.testing.assert_allclose(frame, np.roll(frames[0], k, axis=0), atol=1e-6)


def test_noise_is_seeded_and_has_the_slope_asked_for():
    assert (st.noise(32, seed=1) == st.noise(32, seed=1)).all()
    assert (st.noise(32, seed=1) != st.noise(32, seed=2)).any()
    assert set(st.noise(32, binary=True).flat) == {0, 1}
    radius = np.hypot(np.fft.fftfreq(128)[:, None], np.fft.rfftfreq(128)).ravel()[1:]
    for slope in (0, 1):
        amplitude = np.abs(np.fft.rfft2(st.noise(128, slope=slope))).ravel()[1:]
        assert np.polyfit(np.log(radius), np.log(amplitude), 1)[0] == pytest.approx(
            -slope, abs=0.05
        )


@pytest.mark.parametrize(
    ("stimulus", "settings", "word"),
    [
        (st.grating, {"contrast": 50}, "contrast"),
        (st.grating, {"frequency": 4}, "frequency"),
        (st.grating, {"orientation": np.nan}, "orientation"),
        (st.grating, {"diameter": 3, "inner": 5}, "inner"),
        (st.plaid, {"contrast": 0.8}, "add up"),
        (st.spot, {"centre": 3}, "centre"),
        (st.bar, {"width": -1}, "width"),
    ],
)
def test_an_impossible_setting_is_named(stimulus, settings, word):
    with pytest.raises(ImageError, match=word):
        stimulus(16, **settings)


def test_a_huge_stimulus_is_refused_before_it_is_drawn():
    with pytest.raises(LimitError):
        st.drifting(st.grating, 1000, frames=100, cycles=100)
