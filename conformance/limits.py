"""Limits on input, far above real use, which are checked before anything is allocated."""

import math
from collections.abc import Sequence

from conformance.errors import BadInput

FILE_BYTES = 32 * 2**20
PROGRAM_CHARACTERS = 200_000
TENSOR_ELEMENTS = 2**27
CASE_ELEMENTS = 2**28
RANK = 16
LOOP_STEPS = 100_000
LOOP_NESTING = 4
EXPRESSION_NESTING = 100
GRADIENT_ORDER = 8
OPERATIONS = 1_000_000


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) > RANK:
        raise BadInput(f"a tensor of rank {len(shape)} is past the limit of {RANK}")
    if any(n < 0 for n in shape):
        raise BadInput(f"shape {list(shape)} has a negative length")
    # Empty axes count as one, since sums over them give tensors that are not empty.
    if math.prod(n or 1 for n in shape) > TENSOR_ELEMENTS:
        raise BadInput(f"shape {list(shape)} is past the limit of {TENSOR_ELEMENTS:,} elements")
