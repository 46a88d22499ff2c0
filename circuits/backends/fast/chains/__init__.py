"""Pools many copies of a layer, such as one for each class, without ever holding them.

`finding` writes the chain of populations before the pool as one term, and `patches` compiles that.
Where it is costly and reads one rate, `tables` replaces it by polynomials whose error `enclosures`
proves. `pooling` pools either, `copies` chooses between them, and `fusion` makes a step of it.
"""
