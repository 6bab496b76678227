"""report.html: one self-contained page."""

import pandas as pd
from jinja2 import Environment, PackageLoader

from conformance.results import DISCREPANCIES, Run


def render(rows: pd.DataFrame, run: Run) -> str:
    environment = Environment(loader=PackageLoader("conformance.reports"), autoescape=True)
    verdicts = rows.drop_duplicates(["case", "target", "verdict"]).groupby(
        ["case", "target"], sort=False
    )["verdict"]
    return environment.get_template("report.html").render(
        run=run,
        matrix=verdicts.agg(" ".join).unstack(sort=False).fillna(""),
        discrepancies=rows[rows["verdict"].isin(DISCREPANCIES)].itertuples(),
    )
