"""Small things that adapters share."""

from pathlib import Path

from conformance.errors import Unsupported


def known_file(name: str) -> Path:
    return Path(__file__).with_name("known") / f"{name}.toml"


def needs(condition: object, what: str) -> None:
    """Declines a form of an operator that the framework does not have."""
    if not condition:
        raise Unsupported(f"no {what}")


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))
