"""A model on several targets: a `Run` of its nodes in order, and its discrepancies as cases."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from conformance.errors import BadInput
from conformance.known import Known
from conformance.models import saving
from conformance.models.bench import Bench, Examined
from conformance.models.fusion import UNTOUCHED, Fusion
from conformance.models.network import Network, Values
from conformance.models.stepwise import Stepwise
from conformance.results import NOT_JUDGED, Row, Run
from conformance.runner.run import about_this_machine
from conformance.runner.targets import Target
from conformance.runner.worker import Worker


def examine(
    network: Network,
    title: str,
    inputs: Values,
    targets: Sequence[Target],
    known: Known,
    *,
    timeout: float,
    on_case: Callable[[Sequence[Row]], None],
) -> tuple[Run, list[Examined]]:
    """One target at a time, since each has its own activations. Ctrl-C keeps what is finished."""
    run, found, started = Run(about=about_this_machine()), [], time.monotonic()
    try:
        for target in targets:
            with closing(Worker(target, timeout)) as worker:
                name = target.name or worker.greeting().name
                if name in run.targets:
                    raise BadInput(
                        f"two targets are called {name!r}; name them apart in conformance.toml"
                    )
                run.targets[name] = worker.greeting().about
                bench = Bench(network, title, name, worker)
                steps = Stepwise(bench, inputs)
                for examined in chain(steps, Fusion(bench, steps)):
                    found.append(examined._replace(rows=[known.mark(row) for row in examined.rows]))
                    on_case(found[-1].rows)
    except KeyboardInterrupt:
        run.interrupted = True
    found.sort(key=lambda x: (x.piece.nodes[-1], len(x.piece.nodes)))
    run.rows = [row for examined in found for row in examined.rows]
    run.about.update(timeout=timeout, seconds=round(time.monotonic() - started, 1))
    return run, found


def save_discrepancies(network: Network, run: Run, found: Sequence[Examined], out: Path) -> None:
    """Also gives the run its exhibits, which name the saved files."""
    if all(row.verdict in NOT_JUDGED for row in run.rows):
        return  # the last report stays, and so do its cases
    folder = out / saving.FOLDER
    try:
        if folder.exists() or any(examined.translation for examined in found):
            saving.emptied(folder)
        for examined in found:
            if shown := examined.exhibit:
                if examined.translation:
                    shown["file"] = str(saving.save(network, examined, folder))
                first = run.exhibits.setdefault(examined.rows[0].case, shown)
                first["worst"].update(shown["worst"])
                if "pictures" in shown:
                    first.setdefault("pictures", {}).update(shown["pictures"])
    except OSError as error:
        raise BadInput(f"--out {out}: cannot be written: {error.strerror}") from None


def summary(network: Network, run: Run, found: Sequence[Examined]) -> list[str]:
    lines = []
    for target in run.targets:
        own = [examined for examined in found if examined.rows[0].target == target]
        judged = {
            x.piece.nodes
            for x in own
            if len(x.piece.nodes) == 1 and any(row.verdict not in NOT_JUDGED for row in x.rows)
        }
        lines.append(f"{target}: {len(judged):,} of {len(network.nodes):,} computing nodes judged.")
        skipped = [
            x.rows[0] for x in own if len(x.piece.nodes) == 1 and x.piece.nodes not in judged
        ]
        lines += [f"  {row.case} is {row.verdict}. {row.detail}" for row in skipped[:3]]
        faults = [row for examined in own for row in examined.rows if row.is_new]
        if first := min(faults, key=lambda row: row.verdict == "imprecise", default=None):
            lines.append(f"  First {first.verdict}: {first.case}: {first.detail}")
        lines += [
            f"  Untouched, {row.output}: {row.verdict}. {row.detail}"
            for x in own
            for row in x.rows
            if row.case.endswith(f"/{UNTOUCHED}")
        ][:4]
    return lines
