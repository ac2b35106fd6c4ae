"""A network's arithmetic as vector code, and the small compiler that emits it.

Code outside this package sees only the names below: `pack` the rows, make an
`Objective` of them, and call `loss_and_gradient` or `score_chunks`. A numba function
that calls a kernel is marked `entry` if Python calls it, and otherwise `part`.
"""

from cvms.network._kernels._arithmetic import combine, copy, dot, max_norm, split_mix
from cvms.network._kernels._backprop import ACTIVATIONS, Layout, Objective, layout_of
from cvms.network._kernels._blocks import (
    Excerpt,
    Inputs,
    Matrix,
    pack,
    pack_targets,
    read_only,
    unusable_values,
)
from cvms.network._kernels._passes import (
    Model,
    loss_and_gradient,
    new_objective,
    new_vectors,
    packed_scores,
    score_chunks,
)
from cvms.network._kernels._preconditioner import (
    Preconditioner,
    new_preconditioner,
    precondition,
    refresh,
)
from cvms.network._kernels._simd import entry, inlined, part

__all__ = [
    "ACTIVATIONS",
    "Excerpt",
    "Inputs",
    "Layout",
    "Matrix",
    "Model",
    "Objective",
    "Preconditioner",
    "combine",
    "copy",
    "dot",
    "entry",
    "inlined",
    "layout_of",
    "loss_and_gradient",
    "max_norm",
    "new_objective",
    "new_preconditioner",
    "new_vectors",
    "pack",
    "pack_targets",
    "packed_scores",
    "part",
    "precondition",
    "read_only",
    "refresh",
    "score_chunks",
    "split_mix",
    "unusable_values",
]
