"""Writes docs/operators.md and docs/conventions.md from saved runs.

python benchmarks/tables.py RUN_DIR... [--docs FOLDER]
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from conformance.adapter.registry import REFERENCE
from conformance.errors import BadInput
from conformance.ops import PUBLIC
from conformance.reports.merge import merge
from conformance.results import Row, Run

FAULTY = " †"

OPERATORS = f"""# Operators

Tensors go by position, and attributes, after `*`, by keyword.
`conformance list ops` adds the dtypes, and [attributes.md](attributes.md) the layouts.

| Cell | Means |
|---|---|
| native | The framework's own operator ran, in at least one form and dtype |
| composed | It ran only as a formula over the framework's simpler operators |
| none | Every case was `unsupported` |
| {FAULTY.strip()} | A discrepancy, often on extreme inputs only. See `adapters/known/` |
| blank | Not run |"""

CONVENTIONS = """# Conventions

Where mathematics or a specification leaves a choice, a result that follows a named option gets the
verdict `convention`, and is no discrepancy. Only native routes count here, as the others would show
our own formulas' choices. With several options in a cell, it depends on the operator or dtype.
A blank means that no result showed a choice: the target lacks the operator or its gradient, does
not take the economy, or fits no option and has a discrepancy."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)


def coverage(rows: Sequence[Row]) -> str:
    """The cell of one operator on one target."""
    if not rows:
        return ""
    routes = {row.route for row in rows if row.kind == "value" and row.verdict != "unsupported"}
    best = next((route for route in ("native", "composed") if route in routes), "none")
    return best + FAULTY * any(row.is_discrepancy for row in rows)


def operators_page(run: Run, targets: Sequence[str]) -> list[str]:
    rows = defaultdict(list)
    for row in run.rows:
        if row.suite == "operators":
            rows[row.op, row.target].append(row)
    cells = {op: [coverage(rows[op, target]) for target in targets] for op in PUBLIC}
    columns = list(zip(*cells.values(), strict=True))
    totals = [
        [word, *(str(sum(word in cell for cell in column)) for column in columns)]
        for word in ("native", "composed", "none", FAULTY.strip())
    ]
    lines = [[f"`{name}{op.signature}`", *cells[name]] for name, op in PUBLIC.items()]
    return [OPERATORS, table(["Totals", *targets], totals), table(["Operator", *targets], lines)]


def conventions_page(run: Run, targets: Sequence[str]) -> list[str]:
    followed = {
        (row.target, name)
        for row in run.rows
        if (row.verdict, row.route) == ("convention", "native") and row.target in targets
        for name in row.cause.split("+")
    }
    taken: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for target, name in sorted(followed):
        choice = run.conventions[name]["choice"]
        taken[choice][target].append("yes" if name == choice else name.removeprefix(f"{choice}-"))
    sides = [
        [f"`{choice}`", *(", ".join(taken[choice][target]) for target in targets)]
        for choice in sorted(taken)
    ]
    names = sorted({name for _, name in followed})
    meanings = [[f"`{name}`", run.conventions[name]["meaning"]] for name in names]
    return [
        CONVENTIONS,
        table(["Choice", *targets], sides),
        "## Meanings",
        table(["Convention", "Means"], meanings),
    ]


def provenance(run: Run, targets: Sequence[str]) -> list[str]:
    def described(target: str) -> list[str]:
        about = run.targets[target]
        package, version = next(iter(about["versions"].items()))
        settings = ", ".join(f"{name} = {value}" for name, value in about["settings"].items())
        return [target, f"{package} {version}", settings]

    return [
        "## What was run",
        "Written by `python benchmarks/tables.py RUN_DIR...` from the folders of "
        f"`conformance run --target NAME --out RUN_DIR`, on {run.about['cpu']}.",
        table(["Target", "Version", "Settings"], map(described, targets)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description="Write the tables of operators and conventions.")
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN_DIR")
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args()
    try:
        run = merge([(folder, Run.load(folder)) for folder in options.runs])
        targets = [name for name in run.targets if name != REFERENCE]
        if not any(row.suite == "operators" and row.target in targets for row in run.rows):
            raise BadInput("these runs have no framework's results in the `operators` suite")
        options.docs.mkdir(parents=True, exist_ok=True)
        for name, page in (("operators", operators_page), ("conventions", conventions_page)):
            blocks = [*page(run, targets), *provenance(run, targets)]
            (options.docs / f"{name}.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    except (BadInput, OSError) as error:
        print(f"tables.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
