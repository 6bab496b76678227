"""Running the product as a user does."""

import csv
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "conformance"]


@dataclass
class Finished:
    status: int
    out: str
    err: str
    report: Path

    @property
    def rows(self):
        return read_csv(self.report / "results.csv")

    def verdicts(self, **wanted):
        """(verdict, cause) by (case, output), of the rows that have the wanted values."""
        return {
            (row["case"], row["output"]): (row["verdict"], row["cause"])
            for row in self.rows
            if all(row[column] == value for column, value in wanted.items())
        }


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def conformance(folder, *arguments, **options):
    """Runs the command in a folder, where its reports go too."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=folder, capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr, Path(folder, "conformance-report"))


def write(path, text):
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def required_python(command):
    # Being on PATH is not enough: a version manager's shim may have nothing behind it.
    if subprocess.run(f"{command} --version", shell=True, capture_output=True).returncode:
        pytest.skip(f"needs {command} on PATH")
    return command
