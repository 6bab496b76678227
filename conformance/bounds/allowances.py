"""Every allowance for rounding, in units of the roundoff. None is per framework or per case."""

# IEEE 754 rounds these correctly, so one roundoff is all that a lone operator may lose.
ADD_OR_MULTIPLY = 1.0

# Inside an operator or a gradient the order of steps is the kernel's own choice, and may take
# about twice as many roundings as our formula does.
REWRITE = 2.0

# Kernels multiply by a reciprocal, or refine an estimate of it: up to two units in the last place.
DIVIDE_OR_ROOT = 4.0

# Vector maths libraries and CUDA promise one to four units in the last place.
ELEMENTARY = 8.0

# erfc, the gamma functions and pow, which those libraries promise only to about eight.
SPECIAL = 16.0

# A sum of up to this many terms is a step of a formula. A longer one needs an accumulator.
SHORT_SUM = 16

# From this length, independent errors in a sum of noise grow like the root of the length.
LONG_SUM = 64

# The root-mean-square error of such a sum is near a quarter of u * sqrt(n) * norm(terms) and a
# single large term can double it, so this is sixteen standard deviations or more.
NOISE_MARGIN = 8.0

# A kernel that rounds other steps to half precision than our formula does may err this many times
# as much, by root mean square. 99% of TensorFlow's and PyTorch's such results do not exceed it.
OTHER_HALF_STEPS = 2.5
