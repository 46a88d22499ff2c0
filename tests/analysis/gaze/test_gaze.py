import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat
from scipy.stats import zscore
from sklearn.metrics import roc_auc_score

from v1circuits.analysis.cli import main
from v1circuits.analysis.gaze import Trial, auc_judd, load_osie, nss, score, shuffled_auc
from v1circuits.analysis.gaze.methods import REFERENCE, centred_gaussian, find_rows
from v1circuits.errors import DataError


@pytest.fixture
def osie(tmp_path):
    """Three images in OSIE's layout, each with one fixated square, and a record with no image."""
    root = tmp_path / "data"
    for folder in ("stimuli", "eye"):
        (root / folder).mkdir(parents=True)
    records = np.empty((4, 1), object)
    for i, x in enumerate([15, 40, 65, 5]):
        pixels = np.full((60, 80), 100, np.uint8)
        pixels[17:23, x - 3 : x + 3] = 255
        if i < 3:
            Image.fromarray(pixels).save(root / "stimuli" / f"{1101 + i}.jpg")
        subjects = np.empty((2, 1), object)
        subjects[0, 0] = {"fix_x": [x + 0.5, x + 1.4], "fix_y": [20.6, 22.0]}
        subjects[1, 0] = {"fix_x": 80.7 if i == 0 else x, "fix_y": 0.2 if i == 0 else 20.0}
        records[i, 0] = {"img": f"{1101 + i}.jpg", "subjects": subjects}
    savemat(root / "eye" / "fixations.mat", {"fixations": records})
    return tmp_path


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(2, 50))
def test_shuffled_auc_and_nss_agree_with_the_libraries(seed, levels):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, levels, (9, 12))
    own, others = rng.integers(0, (9, 12), (7, 2)), rng.integers(0, (9, 12), (30, 2))
    seen = values[tuple(np.vstack([own, others]).T)]
    assert shuffled_auc(values, own, others) == pytest.approx(
        roc_auc_score(np.arange(37) < 7, seen)
    )
    assert nss(values, own) == pytest.approx(zscore(values, None)[tuple(own.T)].mean())


def test_auc_judd_has_a_threshold_at_each_fixation():
    # The curve runs through (0, 0), (0, 1/2), (2/3, 1) and (1, 1).
    values = np.array([[5.0, 4, 3, 2, 1]])
    assert auc_judd(values, np.array([[0, 0], [0, 3]])) == pytest.approx(2 / 3 * 3 / 4 + 1 / 3)


def test_a_flat_map_scores_at_chance():
    values, own = np.full((5, 5), 0.1), np.array([[1, 1], [2, 3]])
    assert (shuffled_auc(values, own, own + 1), auc_judd(values, own)) == (0.5, 0.5)
    assert nss(values, own) == 0


@pytest.mark.parametrize("fixations", [[[-1, 0]], [[2, 9]], [[np.nan, 1]], [[-0.5, 1]], []])
def test_fixations_of_which_none_is_on_the_map_are_refused(fixations):
    with pytest.raises(DataError, match="fixations"):
        nss(np.eye(3), np.array(fixations))


@pytest.mark.parametrize("metric", [nss, auc_judd, lambda m, f: shuffled_auc(m, f, [[0, 1]])])
def test_only_what_is_on_a_finite_map_is_scored(metric):
    values = np.arange(12.0).reshape(3, 4) % 5
    with pytest.warns(UserWarning, match="3 of 5 fixations"):
        got = metric(values, [[0.9, 3.9], [np.nan, 1], [3, 0], [-0.1, 0], [2, 1]])
    assert got == metric(values, np.array([[0, 3], [2, 1]]))
    for bad in np.where(values == 2, np.nan, values), np.ma.masked_equal(values, 2):
        with pytest.raises(DataError, match="NaN"):
            metric(bad, np.array([[0, 3]]))


def test_a_bias_to_the_centre_earns_nothing_on_images_of_several_sizes(tmp_path):
    places, trials = np.array([[0.5, 0.5], [0.3, 0.6], [0.75, 0.2]]) + 0.001, []
    for k, size in enumerate([(120, 160), (60, 80), (160, 40), (20, 20)]):
        Image.new("L", size[::-1]).save(tmp_path / f"{k}.png")
        trials.append(Trial(tmp_path / f"{k}.png", places * size if k < 3 else [[25, 3]]))
    with pytest.warns(UserWarning, match="1 of 10 fixations"):
        scores = score(centred_gaussian, trials)
    assert scores[:3, 0].tolist() == [0.5] * 3 and np.isnan(scores[3]).all()


def test_osie_coordinates_are_rounded_and_counted_from_zero(osie):
    trials = load_osie(osie)
    assert [trial.path.stem for trial in trials] == ["1101", "1102", "1103"]
    assert trials[0].fixations.tolist() == [[20, 15], [21, 15], [-1, 80]]


def test_the_command_scores_a_method_that_finds_the_squares_above_the_centre(osie):
    arguments = ["gaze", str(osie), "-m", "rarity", "-m", "centre", "--json", str(osie / "s.json")]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    rows = json.loads((osie / "s.json").read_text())["methods"]
    assert rows["rarity"]["shuffled_auc"] > 0.85 > 0.6 > rows["centre"]["shuffled_auc"]
    assert f"| rarity | {rows['rarity']['shuffled_auc']:.3f} ±" in result.output
    assert "missing or off their image: 1\n" in result.output


def test_a_wrong_folder_or_a_damaged_table_is_named(osie):
    with pytest.raises(DataError, match="lacks stimuli"):
        load_osie(osie / "data" / "eye")
    with pytest.raises(DataError, match="no image numbered 1 to 5"):
        load_osie(osie, 1, 5)
    (osie / "data" / "eye" / "fixations.mat").write_text("<html>")
    with pytest.raises(DataError, match="not OSIE's table"):
        load_osie(osie)


def test_self_resemblance_reaches_the_released_programs_scores(shared):
    trials = load_osie(shared / "data" / "osie", 1001, 1100)
    means = score(find_rows(["self-resemblance"])["self-resemblance"], trials).mean(0)
    assert (means.round(3)[:2] >= [0.712, 0.778]).all()
    assert means[2].round(2) >= 1.11


def test_the_default_beats_blurred_spectral_residual_on_held_out_images(shared):
    pytest.importorskip("cv2.saliency")
    trials = load_osie(shared / "data" / "osie", 1101, 1200)
    ours, theirs = (score(row, trials)[:, 0] for row in find_rows(["rarity", REFERENCE]).values())
    assert ours.mean() - theirs.mean() >= 0.03
