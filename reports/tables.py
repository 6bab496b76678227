"""The results as pandas tables, and as CSV."""

import re

import pandas as pd

from conformance.results import DISCREPANCIES, Row, Run

# A spreadsheet takes a cell that starts so as a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def frame(run: Run) -> pd.DataFrame:
    """With Python's own strings, which spares converting them there and back."""
    return pd.DataFrame(run.rows, columns=Row._fields, dtype=object)


def csv_files(rows: pd.DataFrame, run: Run) -> dict[str, bytes]:
    """Each row carries its target's versions and settings and the CPU, so that it stands alone.

    Few cells are distinct, so each is formatted once. `to_csv` takes several times as long.
    """
    columns = [_cells(rows[name]) for name in Row._fields]
    described = {
        name: ",".join(map(_cell, (*_described(about), run.about.get("cpu", ""))))
        for name, about in run.targets.items()
    }
    columns.append(rows["target"].map(described).tolist())
    lines = pd.Series(list(map(",".join, zip(*columns, strict=True))), dtype=object)
    header = ",".join([*Row._fields, "versions", "settings", "cpu"])
    return {
        name: "\n".join([header, *chosen.tolist(), ""]).encode(errors="replace")
        for name, chosen in (
            ("results.csv", lines),
            ("discrepancies.csv", lines[rows["verdict"].isin(DISCREPANCIES)]),
        )
    }


def _described(about: dict[str, dict[str, str]]) -> list[str]:
    parts = (about["versions"], about["settings"])
    return [" ".join(f"{key}={value}" for key, value in part.items()) for part in parts]


def _cells(column: "pd.Series[str]") -> list[str]:
    values = column.tolist()
    cells = {value: _cell(value) for value in set(values)}
    return list(map(cells.__getitem__, values))


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return f"{value:.3g}" if isinstance(value, float) else str(value)
    text = ("'" if _FORMULA.match(value) else "") + value.replace("\0", " ")
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
