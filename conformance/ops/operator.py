"""The record that declares an operator, and the three ways to write one."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from conformance import limits
from conformance.bounds.ball import Evaluate, Rule
from conformance.dtypes import FLOATS
from conformance.errors import BadInput
from conformance.ops.samples import Domain, Sample
from conformance.ops.tracing import Mode, Tensor, current, full, trace, xp
from conformance.program import DYNAMIC, Program, Shape, Spec, Var

OPS: dict[str, Op] = {}
REQUIRED = inspect.Parameter.empty

Function = Callable[..., Any]


@dataclass(eq=False)
class Op:
    """An operator. It is a primitive if it has `evaluate`, `infer` and `bound`; if not, `formula`
    defines it. A primitive may have a formula too, for targets that lack it.
    """

    name: str
    declaration: Function  # its signature: operands by position, attributes by keyword
    dtypes: tuple[str, ...] = FLOATS
    # Operands that do not share the operator's dtype, with the dtypes that they may have.
    operand_dtypes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    evaluate: Evaluate | None = None
    infer: Function | None = None
    bound: Rule | None = None
    formula: Function | None = None
    # Called as (cotangent, output, *operands, **attributes), and gives each operand's gradient.
    # Without it, or where it gives NotImplemented, the formula is differentiated.
    derivative: Function | None = None
    elementwise: bool = False
    several_results: bool = False
    public: bool = True
    signed_zero: bool = False  # its specification fixes the sign of a zero result
    reads_zero_sign: bool = False
    may_refuse: bool = False  # a kernel may raise where the result is undefined
    singular_slopes: bool = False  # its gradient is judged even where its value is NaN
    # Random operators: (output, *operands, **attributes) -> the output, given what was drawn.
    replay: Function | None = None
    # The same arguments as arrays, stacked over steps -> what is wrong with the draws, or "".
    check_draws: Function | None = None
    checked_order: int = 2  # of the derivatives that the generated suite checks
    samples: Sequence[Sample] = ()
    domains: Sequence[Domain] = ()  # by operand; the rest take any number

    def __post_init__(self) -> None:
        parameters = inspect.signature(self.declaration).parameters.values()
        positional = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        self.operands = tuple(p.name for p in positional)
        self.variadic = any(p.kind is p.VAR_POSITIONAL for p in positional)
        self.required = sum(p.default is REQUIRED for p in positional)
        self.defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        OPS[self.name] = self
        setattr(xp, self.name, self)

    def __call__(self, *operands: Tensor | float, **attrs: Any) -> Any:
        results = self.apply(operands, attrs)
        return results if self.several_results else results[0]

    def apply(
        self, operands: Sequence[Tensor | float], attrs: Mapping[str, Any]
    ) -> tuple[Tensor, ...]:
        tensors = [
            x if isinstance(x, Tensor) else full(x, self._literal_dtype(position, operands))
            for position, x in enumerate(operands)
        ]
        attrs = {**self.defaults, **attrs}
        likes = _results(self, tuple([(x.shape, x.dtype) for x in tensors]), *attrs.values())
        return current().emit(self.name, tensors, attrs, likes)

    @property
    def signature(self) -> str:
        operands = [
            "*" * self.variadic + name + "=None" * (position >= self.required)
            for position, name in enumerate(self.operands)
        ]
        attrs = [name if v is REQUIRED else f"{name}={v!r}" for name, v in self.defaults.items()]
        return f"({', '.join(operands + ['*'] * (bool(attrs) and not self.variadic) + attrs)})"

    def operand_name(self, position: int) -> str:
        return self.operands[min(position, len(self.operands) - 1)]

    def _literal_dtype(self, position: int, operands: Sequence[Tensor | float]) -> str:
        own = self.operand_dtypes.get(self.operand_name(position))
        if own:
            return own[0]
        for other, x in enumerate(operands):
            if isinstance(x, Tensor) and self.operand_name(other) not in self.operand_dtypes:
                return x.dtype
        return self.dtypes[0]

    def expansion(self, specs: tuple[Spec, ...], attrs: Mapping[str, Any], mode: Mode) -> Program:
        """The formula, traced for these operands."""
        return _expansion(self, specs, mode, *attrs.values())

    def composed(self, formula: Function) -> Function:
        self.formula = formula
        return formula

    def differentiated(self, derivative: Function) -> Function:
        self.derivative = derivative
        return derivative


@lru_cache(maxsize=8192, typed=True)
def _expansion(op: Op, specs: tuple[Spec, ...], mode: Mode, *values: Any) -> Program:
    def results(*operands: Tensor) -> Any:
        assert op.formula
        found = op.formula(*operands, **dict(zip(op.defaults, values, strict=True)))
        return found if op.several_results else [found]

    return trace(results, specs, mode)


@lru_cache(maxsize=65536, typed=True)
def _results(op: Op, specs: tuple[Spec, ...], *values: Any) -> tuple[Var, ...]:
    _check_dtypes(op, [dtype for _, dtype in specs])
    if op.infer is None:
        return tuple(_expansion(op, specs, Mode(), *values).outputs.values())
    attrs = dict(zip(op.defaults, values, strict=True))
    found = op.infer(*(Tensor(*spec) for spec in specs), **attrs)
    results: tuple[Spec, ...] = tuple(found) if op.several_results else (found,)
    for shape, _ in results:
        limits.check_shape([n for n in shape if n != DYNAMIC])
    return tuple(Var(*spec) for spec in results)


def _check_dtypes(op: Op, dtypes: Sequence[str]) -> None:
    shared = []
    for position, dtype in enumerate(dtypes):
        name = op.operand_name(position)
        allowed = op.operand_dtypes.get(name, op.dtypes)
        if dtype not in allowed:
            raise BadInput(f"`{name}` is {dtype}, but must be one of: {', '.join(allowed)}")
        if name not in op.operand_dtypes:
            shared.append(dtype)
    if len(set(shared)) > 1:
        mixed = " and ".join(dict.fromkeys(shared))
        raise BadInput(f"the operands are {mixed}; dtypes never promote, so write astype")


def _name(function: Function) -> str:
    return function.__name__.rstrip("_")  # `sum_` leaves the built-in usable


def composite(**declared: Any) -> Callable[[Function], Op]:
    """Declares the decorated function as a formula over other operators."""
    return lambda formula: Op(_name(formula), formula, formula=formula, **declared)


def primitive(infer: Function, bound: Rule, **declared: Any) -> Callable[[Function], Op]:
    """Declares the decorated function as the NumPy evaluation of a primitive."""
    return lambda f: Op(_name(f), f, evaluate=f, infer=infer, bound=bound, **declared)


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise BadInput(f"shapes {listed} do not broadcast") from None


def _unary(x: Any) -> None: ...
def _binary(x1: Any, x2: Any) -> None: ...


def elementwise(
    name: str, evaluate: Evaluate, bound: Rule, *, arity: int = 1, result: str = "", **declared: Any
) -> Op:
    """Declares a primitive of one operand, or of two that broadcast."""

    def infer(*xs: Tensor) -> Spec:
        return broadcast_shapes(*(x.shape for x in xs)), result or xs[0].dtype

    declaration = _unary if arity == 1 else _binary
    return Op(
        name, declaration, evaluate=evaluate, infer=infer, bound=bound, elementwise=True, **declared
    )


def flat(*arguments: Any, **attrs: Any) -> None:
    """The derivative of an operator that has none to pass on."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise BadInput(message)
