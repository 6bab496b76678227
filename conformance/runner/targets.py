"""Turning the names of targets into what a worker needs to start."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from conformance import tomlfile
from conformance.adapter.registry import REFERENCE, Location, available
from conformance.adapters.catalogue import environment_hint, install_hint
from conformance.errors import BadInput, unknown
from conformance.tomlfile import checked, within

DEFAULT_TARGETS = (REFERENCE, "tensorflow", "onnxruntime")
CONFIG = Path("conformance.toml")
_ONNX_BACKEND = Location("conformance.adapters.onnx_backend", "OnnxBackend")


@dataclass(frozen=True)
class Target:
    name: str  # empty until its adapter says, if it was given as `file.py:Class`
    location: Location | None = None  # None for the reference
    python: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


def configured(config: Path | None) -> dict[str, Target]:
    """The targets that conformance.toml names."""
    if config is None and not CONFIG.is_file():
        return {}
    path = config or CONFIG
    targets = {}
    with within(path):
        for name, table in (
            checked(tomlfile.read(path), {"targets": dict}).get("targets", {}).items()
        ):
            with within(f"targets.{name}"):
                if name == REFERENCE:
                    raise BadInput("that name is taken")
                checked(table, {"adapter": str, "backend": str, "python": str, "options": dict})
                if ("adapter" in table) == ("backend" in table):
                    raise BadInput("give either `adapter` or `backend`")
                python = table.get("python")
                if python and len(Path(python).parts) > 1:
                    # Not resolved: a virtual environment's python is a link out of it.
                    python = str((path.parent / Path(python).expanduser()).absolute())
                options = table.get("options", {})
                if "backend" in table:
                    location, options = _ONNX_BACKEND, {**options, "backend": table["backend"]}
                else:
                    location = _locate(table["adapter"], path.parent, ())
                targets[name] = Target(name, location, python, options)
    return targets


def _locate(adapter: str, folder: Path, other_names: Sequence[str]) -> Location:
    if ":" in adapter:
        return Location.parse(adapter, folder)
    if adapter.endswith(".py"):
        raise BadInput(f"name the class too, as {adapter}:ClassName")
    if adapter not in available():
        raise unknown("target", adapter, [*available(), *other_names])
    return available()[adapter]


def obstacle(target: Target) -> str:
    """What keeps a target from starting, and what to do, if that shows without starting it."""
    adapter = next((name for name, at in available().items() if at == target.location), "")
    if target.python:
        if shutil.which(target.python):
            return ""
        hint = environment_hint(adapter)
        return f"there is no interpreter {target.python}" + f"; {hint}" * bool(hint)
    return install_hint(adapter, target.location.home) if target.location else ""


def resolve(names: Sequence[str], config: Path | None = None) -> tuple[list[Target], list[str]]:
    """The targets, and a note for each default one that is left out as not installed."""
    own = {REFERENCE: Target(REFERENCE), **configured(config)}
    targets, notes = [], []
    for name in dict.fromkeys(names or DEFAULT_TARGETS):
        target = own.get(name) or Target(
            "" if ":" in name else name, _locate(name, Path(), list(own))
        )
        if not (why := obstacle(target)):
            targets.append(target)
        elif name in own:
            raise BadInput(f"target {name} cannot start: {why}")
        elif names:
            raise BadInput(f"target {name} is not installed; {why}")
        else:
            notes.append(f"{name} is left out, as it is not installed; {why}")
    return targets, notes
