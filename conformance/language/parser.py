"""Reading a program's text into a typed program."""

import ast
import operator
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from conformance import limits
from conformance.dtypes import FLOATS
from conformance.errors import BadInput, unknown
from conformance.language import attributes
from conformance.language.loops import Loop, loop_length
from conformance.ops import PUBLIC
from conformance.ops.tracing import Builder, Mode, Tensor, current, full
from conformance.program import DYNAMIC, Program, Spec, Var, between, gradient_orders

# A number has no dtype until it meets a tensor.
Value = Tensor | int | float
Scope = dict[str, Value]

_ARITHMETIC: dict[type, tuple[str, Callable[[Any, Any], Any] | None]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.Pow: (
        "pow",
        lambda a, b: (
            a**b if type(a) is type(b) is int and abs(b) < 64 and abs(a) < 2**64 else float(a) ** b
        ),
    ),
    ast.MatMult: ("matmul", None),
}


@lru_cache(maxsize=256)
def parse(
    text: str, inputs: tuple[tuple[str, Spec], ...], constants: frozenset[str] = frozenset()
) -> Program:
    variables = {name: Tensor(*spec) for name, spec in inputs}
    reader = _Reader(dict(variables))
    with Builder(Mode()) as builder:
        reader.block(_statements(text))
        outputs = {n: as_tensor(reader.scope[n]) for n in reader.assigned if not n.startswith("_")}
    if not outputs:
        raise BadInput("the program has no output: assign to a name that does not start with _")
    program = builder.finish(variables, outputs, constants)
    if max(gradient_orders(program.nodes, {}).values(), default=0) > limits.GRADIENT_ORDER:
        raise BadInput(f"gradients are nested past the limit of {limits.GRADIENT_ORDER}")
    return program


def as_tensor(value: Value) -> Tensor:
    if isinstance(value, Tensor):
        return value
    return full(value, "int64" if isinstance(value, int) else "float32")


def _statements(text: str) -> list[ast.stmt]:
    if len(text) > limits.PROGRAM_CHARACTERS:
        raise BadInput(f"the program is past the limit of {limits.PROGRAM_CHARACTERS:,} characters")
    too_deep = BadInput(f"the program is nested past the limit of {limits.EXPRESSION_NESTING}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(textwrap.dedent(text))
    except RecursionError, MemoryError:
        raise too_deep from None
    except SyntaxError as error:
        raise BadInput(f"program line {error.lineno or 1}: {error.msg}") from None
    except ValueError as error:
        raise BadInput(f"the program cannot be read: {error}") from None
    level: list[ast.AST] = [module]
    for _ in range(limits.EXPRESSION_NESTING + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return module.body


class _Located(BadInput):
    """An error that already says which line it is on."""


class _Reader:
    def __init__(self, scope: Scope, loop: Loop | None = None) -> None:
        self.scope = scope
        self.assigned: dict[str, None] = {}
        self._loop = loop

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            try:
                self._statement(statement)
            except _Located:
                raise
            except BadInput as error:
                raise _Located(f"program line {statement.lineno}: {error}") from None

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(
                targets=[ast.Name(id=name)], value=ast.Call(func=ast.Name(id="record")) as call
            ):
                self._record(name, call)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._bind(name, self._one(value))
            case ast.Assign(targets=[ast.Tuple(elts=names) | ast.List(elts=names)], value=value):
                self._unpack(names, self._several(value))
            case ast.AugAssign(target=ast.Name(id=name), op=op, value=value):
                self._bind(name, self._one(ast.BinOp(ast.Name(name), op, value)))
            case ast.For(target=ast.Name(), iter=steps, body=body, orelse=[]):
                self._for(loop_length(steps), body)
            case _:
                line = ast.unparse(statement).splitlines()[0][:60]
                raise BadInput(
                    f"only assignments and `for _ in range(N):` are allowed, not `{line}`"
                )

    def _bind(self, name: str, value: Value) -> None:
        if self._loop and name in self._loop.recorded:
            raise BadInput(f"`{name}` is recorded, so the loop cannot also assign it")
        self.scope[name] = value
        self.assigned[name] = None

    def _unpack(self, names: Sequence[ast.expr], values: Sequence[Value]) -> None:
        if len(names) != len(values):
            raise BadInput(f"{len(values)} results cannot be assigned to {len(names)} names")
        for name, value in zip(names, values, strict=True):
            if not isinstance(name, ast.Name):
                raise BadInput(f"only names can be assigned to, not `{ast.unparse(name)[:60]}`")
            self._bind(name.id, value)

    def _record(self, name: str, call: ast.Call) -> None:
        if not self._loop or len(call.args) != 1 or call.keywords:
            raise BadInput("`record` takes one value, inside a loop")
        if name in self.assigned or name in self._loop.recorded:
            raise BadInput(f"`{name}` is assigned twice in this loop")
        self._loop.recorded[name] = as_tensor(self._one(call.args[0]))

    def _for(self, length: int, body: Sequence[ast.stmt]) -> None:
        def read_body(scope: Scope, loop: Loop) -> Scope:
            reader = _Reader(scope, loop)
            reader.block(body)
            return {name: scope[name] for name in reader.assigned}

        for name, value in Loop(length, self._loop).emit(self.scope, body, read_body).items():
            self._bind(name, value)

    def _one(self, node: ast.expr) -> Value:
        values = self._several(node)
        if len(values) != 1:
            raise BadInput(f"`{ast.unparse(node)[:60]}` gives {len(values)} results; name each")
        return values[0]

    def _several(self, node: ast.expr) -> Sequence[Value]:
        match node:
            case ast.Constant(value=int() | float() as number):
                return [_in_range(number)]
            case ast.Name(id=name):
                return [self._lookup(name)]
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return [self._one(item) for item in items]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                value = self._one(operand)
                return _apply("negative", [value], {}) if isinstance(value, Tensor) else [-value]
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _arithmetic(*_ARITHMETIC[type(op)], self._one(left), self._one(right))
            case ast.Call(func=ast.Name(id="grad"), args=args, keywords=[]):
                return self._grad(args)
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                return self._call(name, args, keywords)
        raise BadInput(
            f"`{ast.unparse(node)[:60]}` is not allowed; a program has names, numbers, "
            "+ - * / ** @ and calls of operators"
        )

    def _lookup(self, name: str) -> Value:
        if name in self.scope:
            return self.scope[name]
        if name in attributes.NAMED_NUMBERS:
            return attributes.NAMED_NUMBERS[name]
        if self._loop and name in self._loop.recorded:
            raise BadInput(f"`{name}` is recorded, so it has a value only after its loop")
        raise unknown("name", name, self.scope)

    def _call(
        self, name: str, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]
    ) -> Sequence[Value]:
        if name in ("grad", "record"):
            raise BadInput(
                "write `grad(y, x)`, `grad(y, [x, ...], cotangent)` or `name = record(x)`"
            )
        if name not in PUBLIC:
            raise unknown("operator", name, [*PUBLIC, "grad", "record"])
        if PUBLIC[name].variadic and len(args) == 1 and isinstance(args[0], ast.List | ast.Tuple):
            args = args[0].elts
        given = {str(keyword.arg): keyword.value for keyword in keywords}
        return _apply(name, [self._one(arg) for arg in args], given)

    def _grad(self, args: Sequence[ast.expr]) -> Sequence[Value]:
        if len(args) not in (2, 3):
            raise BadInput("write `grad(y, x)` or `grad(y, [x, ...], cotangent)`")
        y, xs = (
            _differentiable(self._one(args[0])),
            list(map(_differentiable, self._several(args[1]))),
        )
        cotangent = self._one(args[2]) if len(args) == 3 else 1
        if not isinstance(cotangent, Tensor):
            cotangent = full(cotangent, y.dtype, y.shape)
        if cotangent.spec != y.spec:
            raise BadInput(f"grad: the cotangent is {cotangent}, but must be {y} like its value")
        builder = current()
        # A framework takes the xs as independent, so one that feeds another goes alone.
        related = len(set(xs)) < len(xs) or any(between(builder.nodes, xs, x) for x in xs)
        groups = [[x] for x in xs] if related else [xs]
        emitted = [builder.emit("grad", [y, cotangent, *g], {}, g) for g in groups]
        return [gradient for group in emitted for gradient in group]


def _differentiable(value: Value) -> Var:
    if not isinstance(value, Tensor) or value.dtype not in FLOATS or DYNAMIC in value.shape:
        raise BadInput(f"grad needs floating-point tensors of known shape, not {value}")
    return value


def _in_range(number: Any) -> Value:
    if isinstance(number, complex) or (isinstance(number, int) and abs(number) >= 2**1023):
        raise BadInput("a number is out of range")
    return int(number) if isinstance(number, int) else float(number)


def _arithmetic(
    name: str, on_numbers: Callable[[Any, Any], Any] | None, a: Value, b: Value
) -> Sequence[Value]:
    if isinstance(a, Tensor) or isinstance(b, Tensor) or not on_numbers:
        return _apply(name, [a, b], {})
    try:
        return [_in_range(on_numbers(a, b))]
    except ArithmeticError:
        raise BadInput(f"{name} of the numbers {a:g} and {b:g} has no result") from None


def _apply(name: str, operands: Sequence[Value], keywords: dict[str, ast.expr]) -> Sequence[Value]:
    op = PUBLIC[name]
    try:
        if len(operands) < op.required or (len(operands) > len(op.operands) and not op.variadic):
            by_keyword = f"; {', '.join(op.defaults)} go by keyword" if op.defaults else ""
            raise BadInput(
                f"takes ({', '.join(op.operands)}), not {len(operands)} operands{by_keyword}"
            )
        if any(isinstance(x, Tensor) and DYNAMIC in x.shape for x in operands):
            raise BadInput("a tensor whose length depends on the data can only be an output")
        given = {
            k: None if k in op.operands else attributes.literal(v) for k, v in keywords.items()
        }
        return op.apply(operands, attributes.checked(op, given))
    except (ValueError, IndexError, ArithmeticError) as error:
        # Formulas do sums with shapes, and NumPy words some misfits for them.
        raise BadInput(f"{name}: {error}") from None
