import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis.article import operations, underlined
from v1circuits.analysis.article.characters import character
from v1circuits.analysis.article.items import ITEMS, PHOTOGRAPHIC, Options
from v1circuits.analysis.article.scenes import scene
from v1circuits.analysis.plots.style import render
from v1circuits.analysis.stimuli.shapes import shapes_scene
from v1circuits.models.cells import OPERATIONS


def panels(figure):
    return {ax.get_title("left"): ax for ax in figure.axes}


def rates(ax):
    return np.asarray(ax.images[0].get_array())


def make(item, **options):
    (result,) = ITEMS[item](Options(**options)).values()
    return result


def test_figure2_finds_a_star_that_it_has_not_learned():
    figure = make("figure2")
    saliency = rates(panels(figure)["Top-down saliency"])
    y, x = np.unravel_index(saliency.argmax(), saliency.shape)
    assert shapes_scene()[1][y // 140, x // 140] == "star"
    assert render(figure, dpi=30).startswith(b"\x89PNG")


@pytest.mark.parametrize("item", [i for i in ITEMS if i.startswith("figure") and i != "figure2"])
def test_each_figure_is_drawn_with_no_files_given(item):
    ((name, figure),) = ITEMS[item](Options()).items()
    assert name == f"{item}.png"
    assert render(figure, dpi=30).startswith(b"\x89PNG")


@pytest.mark.parametrize("item", sorted(set(PHOTOGRAPHIC) - {"figure1"}))
def test_a_figure_shows_the_users_image(item, class_folder):
    image = class_folder / "flat" / "00.png"
    figure = make(item, image=image, target=class_folder / "flat", null=class_folder / "upright")
    (shown,) = (ax for title, ax in panels(figure).items() if title.endswith("Image"))
    np.testing.assert_array_equal(rates(shown), vc.load_image(image, size=140))


def test_a_target_image_that_is_shown_is_not_learned_from(class_folder):
    shown = scene(Options(target=class_folder / "flat"), "china")
    assert len(shown.target) == 5
    assert not any(np.array_equal(shown.image, example) for example in shown.target)


def test_a_blank_image_gives_no_magnitudes_and_no_histogram():
    blank = np.full((40, 90), 0.3)
    assert not rates(panels(make("figure4", image=blank))["(b) Magnitude $|x|$"]).any()
    with pytest.raises(vc.V1CircuitsError, match="blank"):
        make("figure1", image=blank)


def test_figure3_draws_the_articles_nonlinearities():
    (p, xi), (_, psi_bar), (_, xi_bar) = (ax.lines[-1].get_data() for ax in make("figure3").axes)
    p = p.astype(float)
    assert p.min() < 1e-3 and p.max() > 0.999
    np.testing.assert_allclose(xi, np.log(2) + p * np.log(p) + (1 - p) * np.log1p(-p), atol=1e-4)
    np.testing.assert_allclose(psi_bar, np.maximum(np.log(p / (1 - p)) / 2, 0), atol=2e-3)
    np.testing.assert_allclose(xi_bar, xi * (p >= 0.5), atol=1e-4)


def test_only_the_two_sided_information_answers_the_background():
    shown = {title[4:]: rates(ax) for title, ax in panels(make("figure5")).items()}
    background = shown["LLR"] < -0.5
    assert background.mean() > 0.3
    assert shown["Information"][background].min() > 0
    assert not shown["LLRC"][background].any() and not shown["IC"][background].any()


def test_table1_has_every_operation_and_both_backends_match_the_oracle(monkeypatch):
    values = operations.worked_example()
    assert set(values) == set(OPERATIONS)
    for oracle, brian2, fast in values.values():
        assert brian2 == pytest.approx(oracle, abs=1e-9) and fast == pytest.approx(oracle, abs=1e-4)
    monkeypatch.setattr(operations, "SETTINGS", ["beta 0.5"])
    monkeypatch.setattr(operations, "worked_example", lambda seed: values)
    table = make("table1")
    assert (table.count("| 2 of 2 |"), table.count("| 4 of 4 |")) == (7, 5)


def test_the_two_classes_differ_only_in_the_bar():
    rng = np.random.default_rng(0)
    bars = [character(c, True, rng, 0) - character(c, False, rng, 0) for c in "XY"]
    np.testing.assert_array_equal(*bars)
    assert bars[0].any() and not bars[0][:105].any()


def test_expected_confidence_carries_the_underline_from_x_to_y():
    trials = [underlined.run_trial("ec-llr", seed) for seed in range(4)]
    assert trials[0].features.shape == (20, 100)
    assert np.mean([trial.accuracy for trial in trials]) >= 87


def test_a_misplaced_threshold_lowers_accuracy_but_not_separation():
    trial = underlined.Trial(None, [], [], None, underlined.TRUTH + 1.0)
    assert (trial.accuracy, trial.separation) == (50, 100)


def test_the_report_gives_what_was_measured_beside_the_articles_figures(monkeypatch):
    monkeypatch.setattr(underlined, "VARIATIONS", {})
    lines = underlined.report(Options(seed=3), seeds=2).splitlines()
    mean = np.mean([underlined.run_trial("hmax", (3, k)).accuracy for k in range(2)])
    (line,) = (line for line in lines if line.startswith("| HMAX |"))
    assert line.startswith(f"| HMAX | {mean:.1f} ± ") and line.endswith("| 50 |")


def test_each_network_is_scored_on_its_own_trials(monkeypatch):
    scores = {"ec-llr": underlined.TRUTH - 0.5, "rfd": np.ones(20), "hmax": 0.5 - underlined.TRUTH}
    monkeypatch.setattr(
        underlined,
        "run_trial",
        lambda model, *_: underlined.Trial(None, [], [], None, scores[model]),
    )
    accuracies = {model: own[0].mean() for model, own in underlined.measure(seeds=2).items()}
    assert accuracies == {"ec-llr": 100, "rfd": 50, "hmax": 0}
