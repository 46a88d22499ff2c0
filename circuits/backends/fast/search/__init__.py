"""Kernels that find the distances from patches to the places in some boxes, or the least."""
