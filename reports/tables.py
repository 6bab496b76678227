"""The results as pandas tables, and as CSV."""

import pandas as pd

from conformance.results import Row, Run

# A spreadsheet takes a cell that starts so as a formula.
_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"


def frame(run: Run) -> pd.DataFrame:
    return pd.DataFrame.from_records(run.rows, columns=Row._fields)


def to_csv(rows: pd.DataFrame, run: Run) -> bytes:
    """Each row carries its target's versions and settings and the CPU, so that it stands alone."""
    described = {
        part: {
            name: " ".join(f"{key}={value}" for key, value in about[part].items())
            for name, about in run.targets.items()
        }
        for part in ("versions", "settings")
    }
    table = rows.assign(
        **{part: rows["target"].map(texts) for part, texts in described.items()},
        cpu=run.about.get("cpu", ""),
    )
    for column in table.columns.difference(["known", "error", "ordinary"]):
        texts = table[column].astype("category")
        values = texts.cat.categories.astype(str)
        if (risky := values.str.contains(_FORMULA)).any():
            table[column] = table[column].replace(
                dict(zip(values[risky], "'" + values[risky], strict=True))
            )
    return table.to_csv(index=False, float_format="%.3g").encode(errors="replace")
