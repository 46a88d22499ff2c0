"""Compiles formulas into kernels.

`tracing` writes some populations as one expression of `terms`. `machine` makes code of that, from
the vector functions in `elementary`.
"""
