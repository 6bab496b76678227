"""The results as pandas tables, and as CSV."""

import re
from collections.abc import Mapping

import pandas as pd

from conformance.results import DISCREPANCIES, Row, Run

# A spreadsheet takes a cell that starts so as a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NOT_TEXT = ["known", "error", "ordinary"]


def frame(run: Run) -> pd.DataFrame:
    """With Python's own strings, which spares converting them there and back."""
    return pd.DataFrame(run.rows, columns=Row._fields, dtype=object)


def csv_files(rows: pd.DataFrame, run: Run) -> dict[str, bytes]:
    """Each row carries its target's versions and settings and the CPU, so that it stands alone."""
    described = {
        part: rows["target"].map({name: _pairs(x[part]) for name, x in run.targets.items()})
        for part in ("versions", "settings")
    }
    table = rows.assign(**described, cpu=run.about.get("cpu", "")).astype(object)
    table["error"] = table["error"].map("{:.3g}".format)
    for column in table.columns.difference(_NOT_TEXT):
        # Few cells are distinct, and most columns have nothing to change.
        inert = {text: _inert(text) for text in set(table[column].tolist())}
        if any(text != safe for text, safe in inert.items()):
            table[column] = table[column].map(inert.__getitem__)
    parts = {"results": table, "discrepancies": table[table["verdict"].isin(DISCREPANCIES)]}
    return {
        f"{name}.csv": part.to_csv(index=False, lineterminator="\r\n").encode(errors="replace")
        for name, part in parts.items()
    }


def _pairs(described: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in described.items())


def _inert(text: str) -> str:
    return ("'" if _FORMULA.match(text) else "") + text.replace("\0", " ")
