"""Tuning curves for any cell of any circuit, their measures, and a scorecard against macaque V1."""

from v1circuits.analysis.tuning import measures
from v1circuits.analysis.tuning.battery import Tuning, measure_tuning
from v1circuits.analysis.tuning.macaque import ScorecardRow, scorecard, scorecard_table, tally
from v1circuits.analysis.tuning.probe import Curve, Probe, Protocol, ReceptiveField
from v1circuits.analysis.tuning.site import Site

__all__ = [
    "Curve",
    "Probe",
    "Protocol",
    "ReceptiveField",
    "ScorecardRow",
    "Site",
    "Tuning",
    "measure_tuning",
    "measures",
    "scorecard",
    "scorecard_table",
    "tally",
]
