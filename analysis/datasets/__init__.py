"""Folders of classes, their random splits, and Caltech101 in the forms in which it comes."""

from v1circuits.analysis.datasets.caltech import download_caltech101
from v1circuits.analysis.datasets.dataset import Dataset
from v1circuits.analysis.datasets.folders import load_dataset

__all__ = ["Dataset", "download_caltech101", "load_dataset"]
