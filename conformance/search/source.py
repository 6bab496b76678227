"""Reading Python modules as syntax, since importing an adapter would load its framework."""

import ast
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from conformance.errors import BadInput

# The case has already got past these, so a script has no need of them.
_GUARDS = ("needs", "require", "limits.check_shape")
_REFUSALS = ("BadInput", "unknown")
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "conformance"


class Module:
    """Its top-level statements without annotations or guards, and the names that they bind."""

    def __init__(self, home: str) -> None:
        self.home = home  # a module's name, or a file's path
        path = _file_of(home)
        tree = ast.parse(path.read_bytes())
        _Plain().visit(tree)
        self.body = tree.body
        self.definitions: dict[str, list[ast.stmt]] = {}
        # By local name: the module, and the name in it unless the module itself is meant.
        self.imports: dict[str, tuple[str, str]] = {}
        package = home if path.name == "__init__.py" else home.rpartition(".")[0]
        for statement in _with_conditional_imports(self.body):
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    self.imports[alias.asname or alias.name.partition(".")[0]] = alias.name, ""
            elif isinstance(statement, ast.ImportFrom):
                origin = resolve_name("." * statement.level + (statement.module or ""), package)
                self.imports.update((a.asname or a.name, (origin, a.name)) for a in statement.names)
            else:
                for name in bound_by(statement):
                    self.definitions.setdefault(name, []).append(statement)
        tables = self.imports.get("NUMPY"), self.imports.get("np")
        if tables == (("conformance.dtypes", "NUMPY"), ("numpy", "")):
            _WithoutDtypeTable().visit(tree)


read = cache(Module)


def _file_of(home: str) -> Path:
    if home.endswith(".py"):
        return Path(home)
    spec = find_spec(home) if is_ours(home) or "." not in home else None
    # `find_spec` imports a module's packages, and another project's may load a framework.
    folders: list[str] = [*sys.path, "."]
    for part in () if spec else home.split("."):
        spec = PathFinder.find_spec(part, folders)
        folders = list(spec.submodule_search_locations or ()) if spec else []
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        raise BadInput(f"the source of {home} is not to be found, and a script is made from it")
    return Path(spec.origin)


def _with_conditional_imports(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            yield from statement.body
        else:
            yield statement


def bound_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in the scope where it stands."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
        case _ if not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
            if isinstance(node, ast.ExceptHandler | ast.MatchAs) and node.name:
                yield node.name
            for child in ast.iter_child_nodes(node):
                yield from bound_by(child)


class Globals(ast.NodeTransformer):
    """Replaces each use of a module-level name, or of an attribute of one."""

    def __init__(self, replace: Callable[[str, str], tuple[str, bool]]) -> None:
        # From a name and its attribute: the new name, and whether it stands for both.
        self._replace = replace
        self._local: frozenset[str] = frozenset()

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr=attribute) if name not in self._local:
                new, whole = self._replace(name, attribute)
                return ast.Name(new) if whole else ast.Attribute(ast.Name(new), attribute)
            case ast.Name(id=name) if name not in self._local:
                return ast.Name(self._replace(name, "")[0])
        outer = self._local
        if isinstance(node, _FUNCTIONS + _COMPREHENSIONS):
            self._local = outer.union(*map(bound_by, ast.iter_child_nodes(node)))
        self.generic_visit(node)
        self._local = outer
        return node


class _Plain(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Expr(value=ast.Call(func=function)) if ast.unparse(function) in _GUARDS:
                return None
            case ast.If(body=[ast.Raise(exc=ast.Call(func=ast.Name(id=error)))], orelse=[]):
                if error in _REFUSALS:
                    return None
            case ast.Assign(targets=[target]) if ast.unparse(target) in ("self.known", "__all__"):
                return None
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return self.visit(ast.Assign([target], value, lineno=node.lineno))
            case ast.AnnAssign():
                node.annotation = ast.Name("object")
            case ast.ClassDef(body=body) if _has_fields(node):
                for field in body:
                    if isinstance(field, ast.AnnAssign):
                        field.annotation = ast.Name("object")
                node.body = [x if isinstance(x, ast.AnnAssign) else self._kept(x) for x in body]
                return node
            case ast.FunctionDef():
                node.returns = None
            case ast.arg():
                node.annotation = None
        self.generic_visit(node)
        if isinstance(node, ast.stmt | ast.ExceptHandler) and getattr(node, "body", None) == []:
            node.body.append(ast.Pass())  # type: ignore[union-attr]
        return node

    def _kept(self, statement: ast.stmt) -> ast.stmt:
        plain = self.visit(statement)
        return plain if isinstance(plain, ast.stmt) else ast.Pass()


class _WithoutDtypeTable(ast.NodeTransformer):
    """A script imports ml_dtypes, after which NumPy knows every dtype by its name."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if ast.unparse(node.value) != "NUMPY":
            return node
        return ast.Call(ast.Attribute(ast.Name("np"), "dtype"), [node.slice], [])


def _has_fields(kind: ast.ClassDef) -> bool:
    marks = " ".join(map(ast.unparse, [*kind.bases, *kind.decorator_list]))
    return "dataclass" in marks or "NamedTuple" in marks
