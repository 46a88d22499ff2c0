"""The demo: simulate, tune, verify and recognise, with no data or network, as one web page."""

from v1circuits.analysis.demo.page import report
from v1circuits.analysis.demo.steps import STEPS

__all__ = ["STEPS", "report"]
