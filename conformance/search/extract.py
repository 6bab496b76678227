"""Copying out of an adapter's source just the definitions that one case needs."""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from typing import NamedTuple

from conformance.adapter.registry import Location
from conformance.errors import BadInput
from conformance.search.source import Globals, Module, bound_by, is_ours, read

_BASE = "conformance.adapter.base"


class Definition(NamedTuple):
    module: Module
    name: str

    @property
    def statements(self) -> list[ast.stmt]:
        return self.module.definitions[self.name]


class Import(NamedTuple):
    """A name from another project, and the module that imports it."""

    module: Module
    name: str


def lookup(module: Module, name: str) -> Definition | Module | Import | None:
    """What a name means: our definition or module, another project's import, or a built-in."""
    if name in module.definitions:
        return Definition(module, name)
    if name not in module.imports:
        return None
    origin, member = module.imports[name]
    package = module.home.partition(".")[0]
    is_sibling = "." in module.home and origin.partition(".")[0] == package and member
    if not (is_ours(origin) or (is_sibling and origin != package)):
        return Import(module, name)
    if not member:
        return read(origin.partition(".")[0] if name == "conformance" else origin)
    found = None if read(origin) is module else lookup(read(origin), member)
    return found or read(f"{origin}.{member}")


def definition_at(location: Location) -> Definition:
    found = lookup(read(location.home), location.attribute)
    if not isinstance(found, Definition):
        raise BadInput(f"a script needs {location.attribute} at the top level of {location.home}")
    return found


def lineage(kind: Definition) -> list[Definition]:
    """A class and its bases, in the order in which methods are looked up."""
    found = [kind]
    statement = kind.statements[-1]
    for base in statement.bases if isinstance(statement, ast.ClassDef) else ():
        first, _, rest = ast.unparse(base).partition(".")
        parent = lookup(kind.module, first)
        parent = lookup(parent, rest) if isinstance(parent, Module) else parent
        if isinstance(parent, Definition):
            found += lineage(parent)
    return list(dict.fromkeys(reversed(found)))[::-1]


def _members(kind: Definition) -> dict[str, ast.stmt]:
    statement = kind.statements[-1]
    body = statement.body if isinstance(statement, ast.ClassDef) else []
    return {name: member for member in body for name in bound_by(member)}


def own_members(adapter: Definition) -> set[str]:
    """The methods and attributes that an adapter does not just take from `Adapter`."""
    return {
        name for kind in lineage(adapter) if kind.module.home != _BASE for name in _members(kind)
    }


class Extract:
    """Collects definitions, each with all that it uses, under names that do not clash."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._names: dict[object, str] = {}
        self._imports: dict[str, str] = {}  # each statement, and the package that it imports
        self._early: list[ast.AST] = []
        self._code: list[ast.AST] = []
        self._seen: set[object] = set()
        self._kept: dict[Definition, set[str]] = {}  # the members of an adapter's classes
        self._tables: dict[ast.AST, Collection[str]] = {}  # dict literals, and the keys to keep

    @property
    def packages(self) -> list[str]:
        """The other projects that are imported."""
        return sorted(set(self._imports.values()) - sys.stdlib_module_names)

    def source(self) -> str:
        standard, others = (
            sorted(
                (
                    line
                    for line, package in self._imports.items()
                    if (package in self.packages) is own
                ),
                key=lambda line: (line.startswith("from"), line),
            )
            for own in (False, True)
        )
        early = [ast.unparse(statement) for statement in self._early]
        head = "\n\n".join("\n".join(lines) for lines in (standard, early, others) if lines)
        return "\n\n\n".join([head, *map(_printed, self._code)])

    def use(self, module: Module, name: str, attribute: str = "") -> tuple[str, bool]:
        """The script's name for it, and whether that takes in the attribute."""
        found = lookup(module, name)
        if isinstance(found, Module):
            return self.use(found, attribute)[0], True
        if found is None:
            return name, False
        self._set_up(module)
        if isinstance(found, Definition):
            return self.define(found), False
        return self._import(found), False

    def reserve(self, definitions: Iterable[Definition]) -> None:
        """Keeps their names for them, in case they are used later."""
        for definition in definitions:
            self._name(definition, definition.name)

    def define(self, definition: Definition) -> str:
        name = self._name(definition, definition.name)
        self._set_up(definition.module)
        for statement in definition.statements:
            if statement not in self._seen:
                self._seen.add(statement)
                copied = self._copied(definition.module, self._pruned(definition, statement))
                if isinstance(copied, ast.FunctionDef | ast.ClassDef):
                    copied.name = name
                self._code.append(copied)
        return name

    def adapter(self, adapter: Definition, methods: Iterable[str], ops: Collection[str]) -> str:
        """The adapter's class, with only these methods and these entries of its table."""
        kinds = lineage(adapter)
        self._kept = {kind: set() for kind in kinds}
        for name in ("__init__", "ops", *methods):
            self._keep(kinds, kinds, name)
        if _rebinds_table(kinds):
            # It may look up other entries by name, to wrap them.
            trees = [tree for kind in kinds for tree in kind.module.body]
            named = (n.value for t in trees for n in ast.walk(t) if isinstance(n, ast.Constant))
            ops = {*ops, *(name for name in named if isinstance(name, str))}
        for kind in kinds:
            if isinstance(table := _members(kind).get("ops"), ast.Assign):
                self._tables.update((found, ops) for found in _literals(kind.module, table.value))
        return self.define(adapter)

    def before_imports(self, function: Definition) -> None:
        """Has the script start with the function's statements."""
        statement = function.statements[-1]
        assert isinstance(statement, ast.FunctionDef)
        self._early += [self._copied(function.module, deepcopy(x)) for x in statement.body]

    def _keep(self, kinds: list[Definition], rest: list[Definition], name: str) -> None:
        owner = next((kind for kind in rest if name in _members(kind)), None)
        if owner is None or name in self._kept[owner]:
            return
        self._kept[owner].add(name)
        member = _members(owner)[name]
        for node in ast.walk(member):
            if isinstance(node, ast.Name) and not isinstance(member, ast.FunctionDef):
                self._keep(kinds, [owner], node.id)
            elif isinstance(node, ast.Attribute):
                holder = ast.unparse(node.value)
                if holder == "self":
                    self._keep(kinds, kinds, node.attr)
                elif holder == "super()":
                    self._keep(kinds, kinds[kinds.index(owner) + 1 :], node.attr)
                else:
                    self._keep(kinds, [kind for kind in kinds if kind.name == holder], node.attr)

    def _pruned(self, definition: Definition, statement: ast.stmt) -> ast.stmt:
        copies: dict[int, ast.AST] = {}
        copied = deepcopy(statement, copies)
        for original, keys in self._tables.items():
            if isinstance(table := copies.get(id(original)), ast.Dict):
                pairs = [
                    (key, value)
                    for key, value in zip(table.keys, table.values, strict=True)
                    if not isinstance(key, ast.Constant) or key.value in keys
                ]
                table.keys, table.values = [k for k, _ in pairs], [v for _, v in pairs]
        if definition in self._kept and isinstance(copied, ast.ClassDef):
            kept = [x for x in copied.body if not self._kept[definition].isdisjoint(bound_by(x))]
            copied.body = kept or [ast.Pass()]
        return copied

    def _copied(self, module: Module, statement: ast.stmt) -> ast.AST:
        # A class's attribute is not the module's variable of the same name.
        body = statement.body if isinstance(statement, ast.ClassDef) else []
        targets = {member: member.targets for member in body if isinstance(member, ast.Assign)}
        for member in targets:
            member.targets = []
        renamed = Globals(lambda name, attribute: self.use(module, name, attribute)).visit(
            statement
        )
        for member, own in targets.items():
            member.targets = own
        return renamed

    def _set_up(self, module: Module) -> None:
        """An adapter's module may call its framework, or set variables before importing it."""
        is_core = is_ours(module.home) and not module.home.startswith("conformance.adapters")
        if is_core or module in self._seen:
            return
        self._seen.add(module)
        imports = [x.lineno for x in module.body if isinstance(x, ast.Import | ast.ImportFrom)]
        for statement in module.body:
            acts = isinstance(statement, ast.Assign) and not list(bound_by(statement))
            calls = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
            if acts or (calls and "register(" not in ast.unparse(statement)):
                copied = self._copied(module, deepcopy(statement))
                is_early = statement.lineno < max(imports, default=0)
                (self._early if is_early else self._code).append(copied)

    def _import(self, found: Import) -> str:
        module, name = found
        origin, member = module.imports[name]
        package = origin.partition(".")[0]
        self._set_up(module)
        if not member and name == package:
            self._imports[f"import {origin}"] = package
            self._taken.add(name)
            return name
        own = self._name((origin, member), name)
        line = f"from {origin} import {member}" if member else f"import {origin}"
        self._imports[line + f" as {own}" * (own != member)] = package
        return own

    def _name(self, key: object, wanted: str) -> str:
        if key not in self._names:
            while wanted in self._taken:
                wanted += "_"
            self._taken.add(wanted)
            self._names[key] = wanted
        return self._names[key]


def _rebinds_table(kinds: list[Definition]) -> bool:
    return any(
        isinstance(node, ast.Assign) and "self.ops" in map(ast.unparse, node.targets)
        for kind in kinds
        for node in ast.walk(kind.statements[-1])
    )


def _literals(module: Module, table: ast.expr) -> Iterator[ast.Dict]:
    """The dict literals that a table is put together from."""
    if isinstance(table, ast.Dict):
        yield table
        for key, value in zip(table.keys, table.values, strict=True):
            if key is None:
                yield from _literals(module, value)
    elif isinstance(table, ast.Name) and isinstance(found := lookup(module, table.id), Definition):
        for statement in found.statements:
            if isinstance(statement, ast.Assign):
                yield from _literals(found.module, statement.value)


def _printed(statement: ast.AST) -> str:
    match statement:
        case ast.Assign(targets=[target], value=ast.Dict(keys=[_, _, *_] as keys, values=values)):
            entries = [
                f"    {ast.unparse(key) + ': ' if key else '**'}{ast.unparse(value)},\n"
                for key, value in zip(keys, values, strict=True)
            ]
            return f"{ast.unparse(target)} = {{\n{''.join(entries)}}}"
    return ast.unparse(statement)
