"""Writing a run's reports into a folder without harming what is there."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from conformance.errors import BadInput
from conformance.results import RUN_FILE, Run

PAGE = "report.html"

# What each of our files has near its start, so that a user's file of the same name is left alone.
_SIGNATURES = {
    PAGE: b'content="tensor-conformance',
    "results.csv": b"case,suite,",
    "discrepancies.csv": b"case,suite,",
    RUN_FILE: b'"columns": ["case", "suite",',
}


def holds_report(folder: Path) -> bool:
    return (folder / PAGE).exists()


def check_usable(folder: Path) -> None:
    """Fails before the run, not after it."""
    with _writing("--out", folder):
        _try_creating_in(folder)
        for name in _SIGNATURES:
            if (folder / name).exists() and not _is_ours(folder / name):
                raise BadInput(
                    f"--out {folder}: its {name} is not one of ours; "
                    "move it or choose another folder"
                )


def check_writable(option: str, path: Path) -> None:
    with _writing(option, path):
        if path.is_dir() or path.is_file():
            path.open("ab").close()
        elif not path.exists():
            _try_creating_in(path.parent)


def write_file(option: str, path: Path, content: bytes) -> None:
    with _writing(option, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


@contextmanager
def _writing(option: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{option} {path}: cannot be written: {error.strerror}") from None


def _try_creating_in(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    tempfile.TemporaryFile(dir=existing).close()


def _is_ours(path: Path) -> bool:
    try:
        with gzip.open(path) if path.name == RUN_FILE else path.open("rb") as file:
            return _SIGNATURES[path.name] in file.read(500)
    except gzip.BadGzipFile, EOFError, zlib.error:
        return False


def write(run: Run, folder: Path) -> Path:
    """Every file is complete before any is replaced. Returns the page's path."""
    from conformance.reports import page, tables

    rows = tables.frame(run)
    files = {
        RUN_FILE: run.to_bytes(),
        **tables.csv_files(rows, run),
        PAGE: page.render(rows, run).encode(errors="replace"),
    }
    with _writing("--out", folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                os.replace(Path(staging, name), folder / name)
    return folder / PAGE


def preload() -> None:
    """Imports what writing needs, for a caller that would otherwise sit and wait."""
    for module in ("page", "tables"):
        import_module(f"{__package__}.{module}")
