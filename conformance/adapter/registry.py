"""Finding adapters by name. Nothing here imports a framework: only workers load an adapter."""

import importlib
import importlib.util
import sys
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple, TypeVar

from conformance.errors import BadInput, unknown

GROUP = "conformance.adapters"
REFERENCE = "reference"

Registered = TypeVar("Registered")


class Location(NamedTuple):
    """Where a worker finds an adapter's class."""

    home: str  # a module's name, or a file's path
    attribute: str

    @classmethod
    def parse(cls, text: str, folder: Path = Path()) -> "Location":
        home, _, attribute = text.rpartition(":")
        if not home.endswith(".py"):
            return cls(home, attribute)
        if not (folder / home).is_file():
            raise BadInput(f"target {text}: there is no file {folder / home}")
        return cls(str((folder / home).resolve()), attribute)

    def load(self) -> object:
        module = (
            _from_file(Path(self.home))
            if self.home.endswith(".py")
            else importlib.import_module(self.home)
        )
        try:
            return reduce(getattr, self.attribute.split("."), module)
        except AttributeError:
            classes = [name for name, value in vars(module).items() if isinstance(value, type)]
            raise unknown("class", self.attribute, classes) from None


def _from_file(path: Path) -> object:
    # Last, so that a file named after its framework does not hide it.
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"_adapter_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_registered: dict[str, Location] = {}


def register(adapter: Registered) -> Registered:
    """Makes an adapter class available as the target of its name. Works as a decorator."""
    from conformance.adapter.validation import check_class

    kind = check_class(adapter)
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None)
    if "<locals>" in kind.__qualname__ or not file:
        raise BadInput(
            f"adapter {kind.__name__}: define it at the top level of a .py file, "
            "since a worker process must import it"
        )
    in_package = getattr(module, "__package__", None) and kind.__module__ != "__main__"
    location = Location(
        kind.__module__ if in_package else str(Path(file).resolve()), kind.__qualname__
    )
    if kind.name == REFERENCE or _registered.get(kind.name, location) != location:
        raise BadInput(f"adapter {kind.__name__}: the name {kind.name!r} is taken; choose another")
    _registered[kind.name] = location
    return adapter


@cache
def _entry_points() -> dict[str, Location]:
    from importlib.metadata import entry_points

    return {point.name: Location(point.module, point.attr) for point in entry_points(group=GROUP)}


def available() -> dict[str, Location]:
    return {**_entry_points(), **_registered}
