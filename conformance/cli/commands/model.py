"""`conformance model`."""

import argparse
import sys
from pathlib import Path

from conformance.cli import options as shared
from conformance.errors import BadInput

_DEFAULT_TARGET = "onnxruntime"


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser(
        "model",
        help="judge every node of an ONNX model",
        description=f"Judges every node of a model, on {_DEFAULT_TARGET} unless --target is given.",
    )
    parser.add_argument("file", type=Path, metavar="FILE.onnx")
    parser.add_argument(
        "--inputs", type=Path, metavar="FILE.npz", help="arrays by input name; the rest are seeded"
    )
    shared.add_repeatable(
        parser, "--dim", "a symbolic dimension's length", "NAME=N", type=_dimension
    )
    parser.add_argument("--seed", type=_count, default=0, metavar="N", help="for the seeded inputs")
    shared.add_targets(parser)
    shared.add_output(parser)
    parser.set_defaults(execute=execute)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _dimension(text: str) -> tuple[str, int]:
    name, _, length = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"write NAME=N, not {text!r}")
    return name, _count(length)


def execute(options: argparse.Namespace) -> int:
    from conformance.suites.onnx import require_onnx

    require_onnx()

    from conformance.cli.conclusion import conclude, prepare
    from conformance.models import examine, feeding, loading, saving
    from conformance.reports.terminal import Progress, one_line
    from conformance.runner.targets import resolve

    targets = [
        t for t in resolve(options.target or [_DEFAULT_TARGET], options.config)[0] if t.location
    ]
    if not targets:
        raise BadInput(
            "a model has no published numbers to hold the reference to; name another target"
        )
    known = prepare(options)
    saving.check_replaceable(options.out / saving.FOLDER)
    network = loading.load(options.file)
    inputs, notes = feeding.inputs_for(network, options.inputs, dict(options.dim), options.seed)
    for note in notes:
        print(f"Input {one_line(note)}", file=sys.stderr)
    with Progress((len(network.nodes) + 1) * len(targets)) as progress:
        run, found = examine.examine(
            network,
            options.file.stem,
            inputs,
            targets,
            known,
            timeout=options.timeout,
            on_case=progress.advance,
        )
    examine.save_discrepancies(network, run, found, options.out)
    for line in examine.summary(network, run, found):
        print(one_line(line, 400))
    return conclude(run, options, known)
