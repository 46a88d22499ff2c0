"""The article's protocol, and cross-validation: scores on images that training never saw."""

from v1circuits.analysis.protocol.benchmarks import Benchmark, benchmark
from v1circuits.analysis.protocol.folds import cross_validate
from v1circuits.analysis.protocol.scores import Score
from v1circuits.analysis.protocol.splits import Split, score_splits

__all__ = ["Benchmark", "Score", "Split", "benchmark", "cross_validate", "score_splits"]
