import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import v1circuits as vc
from v1circuits.errors import DataError, ImageError, LimitError, WiringError


@pytest.fixture(scope="module")
def paths(class_folder):
    return vc.find_images(class_folder)[::2]


@pytest.fixture(scope="module")
def labels(paths):
    return [path.parent.name for path in paths]


@pytest.fixture(scope="module")
def fitted(paths, labels):
    return vc.HMAX(n_prototypes=24, n_jobs=2).fit(paths, labels)


@pytest.fixture(scope="module")
def rows(fitted, paths):
    return fitted.transform(paths)


def decoded(path):
    with Image.open(path) as image:
        return np.array(image)


def test_one_seed_gives_one_result_whatever_the_workers_batch_or_order(fitted, rows, paths, labels):
    again = vc.HMAX(n_prototypes=24, n_jobs=1).fit(paths[::-1], labels[::-1])
    assert again.circuit_ == fitted.circuit_
    np.testing.assert_array_equal(np.vstack([again.transform(path) for path in paths]), rows)
    assert again.set_params(random_state=1).fit(paths, labels).circuit_ != fitted.circuit_


@pytest.mark.parametrize("twin", [lambda a: a, lambda a: a * np.uint16(257), lambda a: a / 255])
def test_files_and_their_arrays_of_any_type_learn_the_same_features(rows, paths, labels, twin):
    arrays = [twin(decoded(path)) for path in paths]
    np.testing.assert_allclose(
        vc.HMAX(n_prototypes=24).fit_transform(arrays, labels), rows, atol=1e-3
    )


def test_any_shape_and_content_gives_a_finite_vector_of_one_length(fitted):
    rng = np.random.default_rng(0)
    spot = np.zeros((50, 50))
    spot[20, 30] = 1
    blanks = [np.full((40, 40), level) for level in (0.0, 0.3, 1.0)]
    result = fitted.transform([*blanks, spot, *map(rng.random, [(1, 1), (8, 8), (20, 600)])])
    assert result.shape == (7, 24) and np.isfinite(result).all()
    assert (result[:3] == result[0]).all() and (result[3] != result[0]).any()


def test_a_folder_of_classes_gives_its_own_labels(class_folder):
    circuit = vc.HMAX(n_prototypes=4).fit(class_folder).circuit_
    assert circuit.classes == ("flat", "oblique", "upright")


def test_it_works_in_a_grid_search_over_a_pipeline(paths, labels):
    pipeline = make_pipeline(vc.HMAX("hmax"), StandardScaler(), RidgeClassifier())
    search = GridSearchCV(pipeline, {"hmax__n_prototypes": [2, 16]}, cv=2, error_score="raise")
    assert search.fit(paths, labels).best_score_ > 0.8


def test_it_pickles_clones_and_names_its_columns(fitted, rows, paths):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(paths), rows)
    assert fitted.get_feature_names_out()[[0, -1]].tolist() == ["c2_0", "c2_23"]
    with pytest.raises(NotFittedError):
        clone(fitted).transform(paths)


class RowsAsImages(vc.HMAX):
    """scikit-learn's checks make tables, so each of their rows is drawn as a small picture."""

    def fit(self, X, y=None):
        return super().fit(self.draw(X), y)

    def transform(self, X):
        return super().transform(self.draw(X))

    @staticmethod
    def draw(X):
        return np.array(
            [np.sin(np.outer(row, row + 1)) / 2 + 0.5 for row in np.asarray(X)[:, [0, 1] * 3]]
        )


@pytest.mark.parametrize(
    "check",
    [
        *("estimator_cloneable", "estimator_repr", "estimator_tags_renamed", "valid_tag_types"),
        *("no_attributes_set_in_init", "do_not_raise_errors_in_init_or_set_params", "mixin_order"),
        *("parameters_default_constructible", "get_params_invariance", "set_params"),
        *("estimators_fit_returns_self", "estimators_overwrite_params", "estimators_pickle"),
        *("dont_overwrite_parameters", "dict_unchanged", "fit_check_is_fitted", "fit_idempotent"),
        *("fit_score_takes_y", "pipeline_consistency", "readonly_memmap_input"),
        *("methods_sample_order_invariance", "methods_subset_invariance"),
        *("transformers_unfitted", "transformer_preserve_dtypes", "f_contiguous_array_estimator"),
    ],
)
def test_the_estimator_checks_that_apply_to_images_pass(check):
    wiring = vc.Wiring("tiny", vc.Input())
    wiring.add("c1", "x", x=vc.excite("image"))
    model = wiring.circuit(learning=[vc.learning.ImprintPrototypes(count=4, sizes=(2,))])
    getattr(estimator_checks, f"check_{check}")("HMAX", RowsAsImages(model))


def test_mistakes_are_named(fitted, paths, labels):
    grey = np.full((9, 9), 0.5)
    with pytest.raises(DataError, match="needs labelled images"):
        vc.HMAX().fit(paths)
    with pytest.raises(DataError, match="two classes"):
        vc.HMAX().fit(paths, ["one"] * len(paths))
    with pytest.raises(DataError, match="one for each"):
        vc.HMAX().fit(paths, labels[1:])
    with pytest.raises(DataError, match="labels are missing"):
        vc.HMAX().fit(paths, [None, *labels[1:]])
    with pytest.raises(WiringError, match="did you mean 'ec-llr'"):
        vc.HMAX("ec_llr").fit(paths, labels)
    with pytest.raises(ImageError, match=r"image 1.*NaN.*image 2.*255"):
        vc.HMAX("hmax").fit([grey, grey * np.nan, grey * 255])
    with pytest.raises(ImageError, match=r"image 2.*NaN"):
        fitted.transform([grey, grey, grey * np.nan])
    with pytest.raises(LimitError, match="aspect ratio"):
        fitted.transform(np.zeros((2, 500)))
