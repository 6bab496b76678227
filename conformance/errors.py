"""The exceptions that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """Something the user wrote or asked for is not valid. The message says what to fix."""


class Unsupported(Exception):
    """Raised by an adapter that has no such kernel, dtype or gradient."""


def unknown(what: str, name: object, valid: Iterable[str]) -> BadInput:
    """An error for a misspelt name that offers the nearest valid one."""
    names = sorted(valid)
    nearest = get_close_matches(str(name)[:100], names, n=1, cutoff=0)
    hint = f"the nearest is {nearest[0]!r}" if nearest else "there are none"
    if 1 < len(names) <= 8:
        hint += f" (valid: {', '.join(names)})"
    return BadInput(f"unknown {what} {str(name)[:100]!r}; {hint}")
