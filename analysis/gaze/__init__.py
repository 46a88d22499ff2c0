"""Score saliency maps against human fixations: shuffled AUC, AUC-Judd and NSS."""

from v1circuits.analysis.gaze.metrics import auc_judd, nss, shuffled_auc
from v1circuits.analysis.gaze.osie import load_osie
from v1circuits.analysis.gaze.trials import METRICS, Trial, score

__all__ = ["METRICS", "Trial", "auc_judd", "load_osie", "nss", "score", "shuffled_auc"]
