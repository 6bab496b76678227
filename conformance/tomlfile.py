"""Reading the TOML files that users write: case files, known files and conformance.toml."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from conformance import limits
from conformance.errors import BadInput, unknown

Table = dict[str, Any]
Schema = Mapping[str, type | tuple[type, ...]]
NUMBER = (int, float)

_TYPE_NAMES = {
    str: "text",
    list: "a list",
    dict: "a table",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Says where an error is, in front of what it is."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def read(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
        if len(data) > limits.FILE_BYTES:
            raise BadInput(f"the file is past the limit of {limits.FILE_BYTES // 2**20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise BadInput(f"line {line} is not UTF-8, which TOML requires; save it as UTF-8") from None
    except RecursionError:
        raise BadInput("lists or tables are nested too deeply") from None
    except BadInput:
        raise
    except ValueError as error:
        raise BadInput(f"is not valid TOML: {error}") from None


def checked(table: object, schema: Schema, required: tuple[str, ...] = ()) -> Table:
    """The table, once it has the required keys and only keys of the schema, with their types."""
    if not isinstance(table, dict):
        raise BadInput(f"must be a table with keys among: {', '.join(schema)}")
    for key, value in table.items():
        if key not in schema:
            raise unknown("key", key, schema)
        allowed = schema[key]
        types = allowed if isinstance(allowed, tuple) else (allowed,)
        if type(value) not in types:
            wanted = " or ".join(
                _TYPE_NAMES[t] for t in types if t is not int or float not in types
            )
            raise BadInput(f"`{key}` must be {wanted}, not {repr(value)[:60]}")
    for key in required:
        if key not in table:
            raise BadInput(f"`{key}` is missing")
    return table


def check_format(table: Table, version: int) -> None:
    if "format" not in table:
        raise BadInput(f"`format = {version}` is missing from the top of the file")
    if table["format"] != version:
        raise BadInput(f"has format {table['format']!r}, but this release reads format {version}")


def texts(table: Table, key: str) -> list[str]:
    values = table.get(key, [])
    if not all(isinstance(value, str) for value in values):
        raise BadInput(f"`{key}` must be a list of texts")
    return list(values)
