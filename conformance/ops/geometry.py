"""Where a sliding window falls on an image. Operators and adapters share this."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from conformance import limits
from conformance.dtypes import Array
from conformance.ops.operator import require
from conformance.program import Shape

Sizes = int | tuple[int, ...]
Padding = Literal["valid", "same"] | tuple[tuple[int, int], ...]


def per_axis(sizes: Sizes, rank: int, name: str, least: int = 1) -> Shape:
    found = (sizes,) * rank if isinstance(sizes, int) else sizes
    require(len(found) == rank, f"`{name}` needs {rank} numbers, one for each spatial axis")
    require(min(found) >= least, f"`{name}` must be at least {least}")
    return found


@dataclass(frozen=True)
class Window:
    image: Shape
    size: Shape
    strides: Shape
    dilations: Shape
    pads: tuple[tuple[int, int], ...]
    positions: Shape

    @property
    def leftover(self) -> Shape:
        """How much of the padded image lies beyond the last position, on each axis."""
        return tuple(
            self.image[a]
            + sum(self.pads[a])
            - (n - 1) * self.strides[a]
            - (self.size[a] - 1) * self.dilations[a]
            - 1
            for a, n in enumerate(self.positions)
        )

    def taps(self) -> tuple[Array, Array]:
        """For each element of the window and each position: its index in the flattened image,
        which is the image's size if it falls outside; and whether it is within the padding.
        """
        limits.check_shape((*self.size, *self.positions))
        rank = len(self.image)
        index: Array = np.zeros((), np.int64)
        inside: Array = np.array(True)
        padded = inside
        for axis, (length, (before, after)) in enumerate(zip(self.image, self.pads, strict=True)):
            shape = [1] * (2 * rank)
            shape[axis], shape[rank + axis] = self.size[axis], self.positions[axis]
            offsets = np.arange(self.size[axis])[:, None] * self.dilations[axis]
            at = (offsets + np.arange(self.positions[axis]) * self.strides[axis] - before).reshape(
                shape
            )
            index = index * length + at
            inside = inside & (at >= 0) & (at < length)
            padded = padded & (at < length + after)
        flat = math.prod(self.size), math.prod(self.positions)
        return np.where(inside, index, math.prod(self.image)).reshape(flat), padded.reshape(flat)


def window_on(
    image: Shape,
    size: Sizes,
    strides: Sizes | None,
    padding: Padding,
    dilations: Sizes,
    ceil_mode: bool = False,
) -> Window:
    """Strides of None are the window's size. "same" puts an odd padding's extra at the end."""
    rank = len(image)
    require(1 <= rank <= 3, "needs a batch axis, a channel axis and one to three spatial axes")
    size = per_axis(size, rank, "window")
    strides = per_axis(size if strides is None else strides, rank, "strides")
    dilations = per_axis(dilations, rank, "dilations")
    require(isinstance(padding, str) or len(padding) == rank, f"`padding` needs {rank} pairs")
    pads, positions = [], []
    for axis, (length, stride) in enumerate(zip(image, strides, strict=True)):
        span = (size[axis] - 1) * dilations[axis] + 1
        if isinstance(padding, str):
            needed = (-(-length // stride) - 1) * stride + span - length
            total = max(needed, 0) if padding == "same" else 0
            before, after = total // 2, total - total // 2
        else:
            before, after = padding[axis]
        require(min(before, after) >= 0, "padding cannot be negative")
        count = (length + before + after - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode and (count - 1) * stride >= length + before:
            count -= 1  # a window may not start in the padding at the end
        require(count > 0, f"a window of {span} does not fit a length of {length} and its padding")
        pads.append((before, after))
        positions.append(count)
    return Window(image, size, strides, dilations, tuple(pads), tuple(positions))


def transposed_window(
    small: Shape, size: Shape, strides: Sizes, padding: Padding, dilations: Sizes, extra: Sizes
) -> Window:
    """The window of the convolution whose result has the shape `small`."""
    rank = len(small)
    require(1 <= rank <= 3, "needs a batch axis, a channel axis and one to three spatial axes")
    require(isinstance(padding, str) or len(padding) == rank, f"`padding` needs {rank} pairs")
    strides, dilations = per_axis(strides, rank, "strides"), per_axis(dilations, rank, "dilations")
    extra = per_axis(extra, rank, "output_padding", least=0)
    image = tuple(
        n * strides[a]
        if padding == "same"
        else (n - 1) * strides[a]
        + (size[a] - 1) * dilations[a]
        + 1
        + extra[a]
        - (0 if isinstance(padding, str) else sum(padding[a]))
        for a, n in enumerate(small)
    )
    window = window_on(image, size, strides, padding, dilations)
    require(window.positions == small, "`output_padding` must be less than the stride")
    return window
