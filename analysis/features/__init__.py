"""Any layer's responses to a set of stimuli, and their dissimilarity matrix."""

from v1circuits.analysis.features.rdm import dissimilarity
from v1circuits.analysis.features.reading import features
from v1circuits.analysis.features.result import Features

__all__ = ["Features", "dissimilarity", "features"]
