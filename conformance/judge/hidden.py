"""What hidden outputs show: faulty random draws, and which visible outputs a fault belongs to."""

from collections.abc import Mapping, Sequence

from conformance.dtypes import Array, widen
from conformance.ops import OPS
from conformance.program import Program, Var, between
from conformance.transforms.observe import HIDDEN, draw_names, random_nodes


def hidden_results(program: Program, results: Mapping[str, Array]) -> dict[str, Array]:
    """Those that were given, under their own names or as the visible output that they also are."""
    by_value = {program.outputs[name]: x for name, x in results.items()}
    return {
        name: results.get(name, by_value[y])
        for name, y in program.outputs.items()
        if name.startswith(HIDDEN) and y in by_value
    }


def faulty_draws(
    program: Program, inputs: Mapping[str, Array], hidden: Mapping[str, Array]
) -> dict[str, str]:
    """What is wrong with each random operator's draws, by the name of its hidden output."""
    if not hidden:
        return {}
    known = {x: widen(inputs[name]) for name, x in program.inputs.items()}
    for loop in (node for node in program.walk() if node.op == "scan"):
        pairs = list(zip(loop.attrs["body"].inputs.values(), loop.inputs, strict=True))
        fixed = pairs[loop.attrs["carries"] + loop.attrs["stacked"] :]
        known.update((inner, known[outer]) for inner, outer in fixed if outer in known)
    problems = {}
    for name, node in zip(draw_names(program), random_nodes(program.nodes), strict=True):
        check = OPS[node.op].check_draws
        if check and hidden[name].size:
            steps = widen(hidden[name]).reshape(-1, *node.outputs[0].shape)
            problems[name] = check(steps, *map(known.get, node.inputs), **node.attrs)
    return {name: problem for name, problem in problems.items() if problem}


def blamed_outputs(program: Program, hidden: str, names: Sequence[str]) -> list[str]:
    """The outputs that are the value itself or, failing that, are computed from it."""
    value = program.outputs[hidden]
    source = next(node for node in program.nodes if value in node.outputs)
    trace = source.attrs.get("trace", ())
    itself = [value, *([source.outputs[trace.index(hidden)]] if hidden in trace else [])]

    def reached(starts: Sequence[Var]) -> list[str]:
        outputs = ((name, program.outputs[name]) for name in names)
        return [name for name, y in outputs if y in starts or between(program.nodes, starts, y)]

    same = [name for name in names if program.outputs[name] in itself]
    return same or reached(itself) or reached(source.outputs) or list(names)
