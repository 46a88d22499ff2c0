"""Why a classifier chose a class: top-down saliency, and the prototypes that weighed most."""

from v1circuits.analysis.explanation.case import Explanation, explain
from v1circuits.analysis.explanation.matches import Match

__all__ = ["Explanation", "Match", "explain"]
