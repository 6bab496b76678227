"""Writing cases as a `*.cases.toml` file that reads back to the same bits."""

import json
import math
import textwrap
from collections.abc import Iterable

import numpy as np

from conformance.dtypes import FORMATS, Array, name_of, widen
from conformance.suites.case import Contents
from conformance.suites.casefile import FORMAT

_WIDTH = 100


def case_file(cases: Iterable[tuple[str, Contents, str]], comment: str = "") -> str:
    """The text of a file with these cases, each given as its id, contents and source."""
    head = [f"# {_escaped(line)}".rstrip() for line in comment.splitlines()]
    parts = ["\n".join([*head, f"format = {FORMAT}"]), *(_case(*case) for case in cases)]
    return "\n\n".join(parts) + "\n"


def number_texts(array: Array) -> list[str]:
    """Each element in the fewest digits that round to it, spelt as TOML and programs do."""
    dtype = name_of(array)
    if dtype not in FORMATS:
        return [str(value).lower() for value in array.ravel().tolist()]
    values = widen(array).ravel()
    shortest = values.copy()
    for digits in range(9, 0, -1) if dtype != "float64" else ():
        rounded = np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
        # A whole number such as 65504 reads better than the shorter 65500.
        whole = (values == np.trunc(values)) & (np.abs(values) < 1e6)
        shortest = np.where((FORMATS[dtype].round(rounded) == values) & ~whole, rounded, shortest)
    return [repr(value) for value in shortest.tolist()]


def _case(name: str, contents: Contents, source: str) -> str:
    lines = ["[[case]]", f"id = {_quoted(name)}"]
    lines += [f"source = {_quoted(source)}"] * bool(source)
    program = textwrap.dedent(contents.text).strip()
    body = "\n".join(map(_escaped, program.split("\n"))).replace('\\"', '"').replace('"""', '""\\"')
    lines.append(f'program = """\n{body}\n"""')
    for key, array in contents.inputs.items():
        more = ["constant = true"] * (key in contents.constants)
        lines.append(_tensor("inputs", key, array, more))
    for key, (array, rtol, atol) in contents.expect.items():
        more = [f"{word} = {value!r}" for word, value in (("rtol", rtol), ("atol", atol)) if value]
        lines.append(_tensor("expect", key, array, more))
    return "\n".join(lines)


def _tensor(section: str, key: str, array: Array, more: list[str]) -> str:
    texts = number_texts(array)
    fields = [f'dtype = "{name_of(array)}"', f"shape = {list(array.shape)}", *more]
    start = f"{section}.{key if key.isascii() else _quoted(key)} = {{ {', '.join(fields)}, "
    if math.prod(array.shape) > 1 and len(set(texts)) == 1:
        return f"{start}fill = {texts[0]} }}"
    values = ", ".join(texts)
    if len(start) + len(values) + len("values = [] }") > _WIDTH:
        rows = textwrap.wrap(values, _WIDTH - 4, break_on_hyphens=False)
        values = "".join(f"\n    {row}" for row in rows) + "\n"
    return f"{start}values = [{values}] }}"


def _escaped(text: str) -> str:
    safe = text.encode(errors="replace").decode()
    return json.dumps(safe, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")


def _quoted(text: str) -> str:
    return f'"{_escaped(text)}"'
