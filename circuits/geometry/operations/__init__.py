"""The few operations that every geometry is lowered to.

Each is plain data, and is written in two forms: as a list of synapses, and as batched array code.
"""

from v1circuits.geometry.operations.base import Operation, Synapses
from v1circuits.geometry.operations.channel_reduce import ChannelReduce
from v1circuits.geometry.operations.convolve import Convolve
from v1circuits.geometry.operations.gather import Gather, Pick
from v1circuits.geometry.operations.lowering import Lowering, Stack
from v1circuits.geometry.operations.patch_distance import PatchDistance, Patches
from v1circuits.geometry.operations.ragged_reduce import RaggedReduce
from v1circuits.geometry.operations.separable_reduce import SeparableReduce

__all__ = [
    "ChannelReduce",
    "Convolve",
    "Gather",
    "Lowering",
    "Operation",
    "PatchDistance",
    "Patches",
    "Pick",
    "RaggedReduce",
    "SeparableReduce",
    "Stack",
    "Synapses",
]
