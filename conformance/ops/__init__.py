"""The operators, one file to a family. Importing this package declares them all."""

from conformance.ops import (  # noqa: F401 - imported for their declarations
    activations,
    arithmetic,
    casts,
    indexing,
    logic,
    losses,
    marks,
    normalisation,
    ordering,
    powers,
    products,
    randomness,
    reductions,
    resizing,
    rounding,
    shapes,
    special,
    trigonometry,
    windows,
)
from conformance.ops.operator import OPS, Op

PUBLIC: dict[str, Op] = {name: op for name, op in sorted(OPS.items()) if op.public}

__all__ = ["OPS", "PUBLIC", "Op"]
