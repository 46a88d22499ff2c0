import numpy as np
import pytest

from v1circuits.analysis.plots.recognition import matrix_figure, plot_confusion, plot_dissimilarity
from v1circuits.errors import DataError


def test_names_that_do_not_fit_the_matrix_are_refused():
    _, ax = matrix_figure(3, "")
    with pytest.raises(DataError, match="2 names"):
        plot_confusion(np.eye(3), ["a", "b"], ax)
    with pytest.raises(DataError, match="4 names"):
        plot_dissimilarity(np.eye(3), list("abcd"), "cosine", ax)
