"""The kernel of a network at infinite width, read from its traced program.

The rules are those of Yang's Tensor Programs I and II. `reader` follows the program, and builds a
graph of `nodes`, which `evaluation` computes for pairs of examples.
"""
