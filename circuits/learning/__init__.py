"""Learning: rules that turn a circuit and training images into a circuit with weights."""

from v1circuits.learning.fitting import configure, fit
from v1circuits.learning.imprinting import ImprintPrototypes
from v1circuits.learning.pathways import LearnPathways, Pathway
from v1circuits.learning.rule import Rule, Training
from v1circuits.learning.scales import LearnScales
from v1circuits.learning.selection import SelectPrototypes

__all__ = [
    "ImprintPrototypes",
    "LearnPathways",
    "LearnScales",
    "Pathway",
    "Rule",
    "SelectPrototypes",
    "Training",
    "configure",
    "fit",
]
