"""The exceptions that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """Something the user wrote or asked for is not valid. The message says what to fix."""


class Unsupported(Exception):
    """Raised by an adapter that has no such kernel, dtype or gradient."""


def unknown(what: str, name: object, valid: Iterable[str]) -> BadInput:
    """An error for a misspelt name that offers the nearest valid one, if any is near."""
    given, names = str(name)[:100], sorted(valid)
    near = jumbled(given, names) or get_close_matches(given, names, n=1, cutoff=0.5)
    hint = f"; the nearest is {near[0]!r}" if near else "; there are none" * (not names)
    if len(near) < len(names) <= 12:
        hint += f" (valid: {', '.join(names)})"
    return BadInput(f"unknown {what} {given!r}{hint}")


def jumbled(given: str, names: Iterable[str]) -> list[str]:
    """The names that have the same letters, in any case and order."""
    return [name for name in names if sorted(name.lower()) == sorted(given.lower())][:1]
