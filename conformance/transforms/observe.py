"""Making a target show its random draws and the steps of its loops, as hidden outputs."""

from collections.abc import Iterator, Sequence
from itertools import count

from conformance.ops import OPS
from conformance.ops.tracing import Builder, Mode, Tensor, numbered
from conformance.program import Node, Program, Var, walk
from conformance.transforms.rewrite import copy, fresh_inputs, inline

HIDDEN = "~"  # no program can assign a name that starts so
_DRAW = HIDDEN + "draw"


def is_random(node: Node) -> bool:
    return node.op in OPS and OPS[node.op].replay is not None


def random_nodes(nodes: Sequence[Node]) -> list[Node]:
    """In the order of their hidden outputs."""
    return [node for node in walk(nodes) if is_random(node)]


def draw_names(program: Program) -> list[str]:
    return [f"{_DRAW}{n}" for n in range(len(random_nodes(program.nodes)))]


def _stacking(node: Node, body: Program, values: Sequence[Var]) -> tuple[Node, list[Var]]:
    """The loop with these values of its body among its stacked outputs, and those outputs."""
    carries, results = node.attrs["carries"], list(body.outputs.values())[: len(node.outputs)]
    outputs = list(node.outputs)
    for value in values:
        if value not in results[carries:]:
            results.append(value)
            outputs.append(Tensor((node.attrs["length"], *value.shape), value.dtype))
    attrs = {**node.attrs, "body": Program(body.inputs, body.nodes, numbered(results))}
    stacks = [outputs[results.index(value, carries)] for value in values]
    return Node("scan", node.inputs, attrs, tuple(outputs)), stacks


def expose_draws(program: Program) -> Program:
    """The program with one more output for each random operator."""
    nodes, draws = [], []
    for node in program.nodes:
        if is_random(node):
            draws.append(node.outputs[0])
        elif node.op == "scan" and random_nodes([node]):
            body = expose_draws(node.attrs["body"])
            node, stacks = _stacking(node, body, [body.outputs[name] for name in draw_names(body)])
            draws += stacks
        nodes.append(node)
    outputs = {**program.outputs, **dict(zip(draw_names(program), draws, strict=True))}
    return Program(program.inputs, tuple(nodes), outputs, program.constants)


def observe(program: Program) -> Program:
    """Exposes the draws, and the carried values after each step of each outermost loop.

    Such a loop's attribute `trace` names the hidden output of each carried value.
    """
    if not any(node.op == "scan" or is_random(node) for node in program.nodes):
        return program
    program = expose_draws(program)
    nodes, outputs = [], dict(program.outputs)
    for position, node in enumerate(program.nodes):
        if node.op == "scan":
            body = node.attrs["body"]
            node, stacks = _stacking(
                node, body, list(body.outputs.values())[: node.attrs["carries"]]
            )
            trace = {f"{HIDDEN}loop{position}.{n}": stack for n, stack in enumerate(stacks)}
            node.attrs = {**node.attrs, "trace": tuple(trace)}
            outputs.update(trace)
        nodes.append(node)
    return Program(program.inputs, tuple(nodes), outputs, program.constants)


def replay_draws(program: Program, mode: Mode) -> Program:
    """The program without randomness: what each random operator gave is one more input."""
    inputs = fresh_inputs(program)
    own = list(inputs.values())
    numbers: Iterator[int] = count()

    def given(shape: tuple[int, ...], dtype: str) -> Tensor:
        return inputs.setdefault(f"{_DRAW}{next(numbers)}", Tensor(shape, dtype))

    def visit(node: Node, operands: list[Tensor]) -> Sequence[Tensor]:
        if is_random(node):
            replay = OPS[node.op].replay
            assert replay
            return [replay(given(*node.outputs[0].spec), *operands, **node.attrs)]
        if node.op != "scan" or not random_nodes([node]):
            return copy(node, operands)
        attrs, body = node.attrs, replay_draws(node.attrs["body"], mode)
        fixed, values = attrs["carries"] + attrs["stacked"], list(body.inputs.values())
        draws = values[len(operands) :]
        order = [*values[:fixed], *draws, *values[fixed : len(operands)]]
        stacks = [given((attrs["length"], *draw.shape), draw.dtype) for draw in draws]
        body = Program(numbered(order), body.nodes, body.outputs)
        attrs = {**attrs, "body": body, "stacked": attrs["stacked"] + len(draws)}
        return copy(
            Node("scan", (), attrs, node.outputs), [*operands[:fixed], *stacks, *operands[fixed:]]
        )

    with Builder(mode) as builder:
        outputs = inline(program, own, visit)
    return builder.finish(inputs, dict(zip(program.outputs, outputs, strict=True)))
