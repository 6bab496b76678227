"""Writing a run's reports into a folder without harming what is there."""

import os
import tempfile
from pathlib import Path

from conformance.errors import BadInput
from conformance.results import RUN_FILE, Run

PAGE = "report.html"

# What each of our files has near its start, so that a user's file of the same name is left alone.
_SIGNATURES = {
    PAGE: b'content="tensor-conformance',
    "results.csv": b"case,suite,",
    "discrepancies.csv": b"case,suite,",
    RUN_FILE: b"\x1f\x8b",
}


def holds_report(folder: Path) -> bool:
    return (folder / PAGE).exists()


def check_usable(folder: Path) -> None:
    """Fails before the run, not after it."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=existing).close()
        for name, signature in _SIGNATURES.items():
            if (folder / name).exists() and not (folder / RUN_FILE).exists():
                with (folder / name).open("rb") as file:
                    if signature not in file.read(500):
                        raise BadInput(
                            f"--out {folder}: its {name} is not one of ours; move it or choose another folder"
                        )
    except OSError as error:
        raise BadInput(f"--out {folder}: cannot be written: {error.strerror}") from None


def write(run: Run, folder: Path) -> Path:
    """Every file is complete before any is replaced. Returns the page's path."""
    from conformance.reports import page, tables
    from conformance.results import DISCREPANCIES

    rows = tables.frame(run)
    files = {
        RUN_FILE: run.to_bytes(),
        "results.csv": tables.to_csv(rows, run),
        "discrepancies.csv": tables.to_csv(rows[rows["verdict"].isin(DISCREPANCIES)], run),
        PAGE: page.render(rows, run).encode(errors="replace"),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                os.replace(Path(staging, name), folder / name)
    except OSError as error:
        raise BadInput(f"--out {folder}: cannot be written: {error.strerror}") from None
    return folder / PAGE
