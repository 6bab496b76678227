"""The files that a run writes, and the folder that it writes them in."""

import gzip
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import ROOT, conformance, read_csv
from markdown_it import MarkdownIt
from reported import BAD, GOOD, HOSTILE, row, run, run_of

from conformance.bounds.ball import Ball
from conformance.errors import BadInput
from conformance.reports import folder, markdown
from conformance.reports.faults import faults
from conformance.results import RUN_FILE, Run
from conformance.runner.pictures import picture

SAVED = ROOT / "tests" / "data" / "saved-run"


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    files = ("--junit", "ci/junit.xml", "--markdown", "ci/summary.md")
    return run(tmp_path_factory.mktemp("reports"), *GOOD, *BAD, *files)


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def test_the_tables_have_the_documented_columns(done):
    documented = (ROOT / "docs" / "reports.md").read_text(encoding="utf-8")
    assert all(f"`{column}`" in documented for column in done.rows[0])
    (exp,) = [r for r in done.rows if (r["case"], r["target"]) == ("t/exp", "bad")]
    assert (exp["verdict"], exp["known"], exp["error"]) == ("wrong", "False", "0.01")
    assert exp["versions"].startswith("library=2.0") and exp["cpu"]
    failing = [r for r in done.rows if r["verdict"] not in ("pass", "unsupported")]
    assert read_csv(done.report / "discrepancies.csv") == failing


def test_the_terminal_ends_with_the_count_and_the_path(done):
    assert done.status == 1
    count, path = done.out.splitlines()[-2:]
    assert count == "7 cases: 6 new discrepancies, 0 known."
    assert done.report.parent / path.removeprefix("Report: ") == done.report / "report.html"
    assert "\x1b" not in done.out


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " =1", '\r=1,"x"\n'])
def test_a_spreadsheet_reads_no_formula(tmp_path, text):
    folder.write(run_of(row(text, "error", detail=text, target=text)), tmp_path)
    (read,) = read_csv(tmp_path / "results.csv")
    assert [read["case"], read["detail"], read["target"]] == ["'" + text] * 3


def test_junit_has_a_test_for_each_case_and_target(done):
    root = ElementTree.parse(done.report.parent / "ci" / "junit.xml").getroot()
    counts = {s.get("name"): [s.get(key) for key in ("tests", "failures", "skipped")] for s in root}
    assert counts == {"good": ["7", "0", "0"], "bad": ["7", "5", "1"]}
    (test,) = [test for test in root[1] if test.get("name") == HOSTILE]
    assert HOSTILE in test.find("failure").text


def rendered(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    return [child for token in tokens for child in token.children or ()]


def test_markdown_keeps_text_as_text(done):
    parts = rendered((done.report.parent / "ci" / "summary.md").read_text(encoding="utf-8"))
    assert {part.type for part in parts} == {"text", "code_inline"}
    assert HOSTILE in [part.content for part in parts]
    for text in ("`", "a``b`", "a\\|<b>|c", "a\n# b", "\\"):
        parts = rendered(markdown.of_run(run_of(row(text, "error", detail="end"))).decode())
        assert {part.type for part in parts} == {"text", "code_inline"}
        assert "end" in [part.content for part in parts]


def test_faults_rank_new_then_ordinary_then_grave():
    ranked = [
        row("a", "wrong"),
        row("b", "imprecise"),
        row("c", "wrong", ordinary=False, op="log"),
        row("d", "wrong", known=True),
    ]
    assert [fault.example for fault in faults([*reversed(ranked), row()])] == ranked


def test_thinning_a_large_tensor_keeps_its_one_wrong_element():
    x = np.linspace(1, 2, 200_000).reshape(4, 250, 200)
    got, ball = x * (1 + 1e-7), Ball.checked(x, x * 1e-6)
    got[3, 249, 7] *= 1.5
    outside = np.abs(got - x) > ball.radius
    series = picture(ball, got, outside, {"x": x})["series"]
    points = list(zip(*(series[key].split() for key in ("error", "outside")), strict=True))
    assert len(points) < 100 and [point for point in points if point[1] == "1"] == [("0.5", "1")]
    *above, last = picture(ball, got, outside, {})["series"].values()
    assert set("".join(above)) == {"1"} and last == "14" + "1" * 38


def test_out_leaves_other_files_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        assert run(tmp_path, *GOOD, out=".").status == 0
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["report.html", "results.csv", "discrepancies.csv", RUN_FILE])
def test_out_refuses_to_replace_a_file_that_it_did_not_write(tmp_path, name):
    folder.write(run_of(row()), tmp_path)
    folder.check_usable(tmp_path)
    (tmp_path / name).write_bytes(gzip.compress(b'{"mine": 1}'))
    with pytest.raises(BadInput, match=f"its {name} is not one of ours"):
        folder.check_usable(tmp_path)


def test_a_failed_run_keeps_the_previous_report(tmp_path):
    before = contents(run(tmp_path, *GOOD).report)
    for arguments in (
        ("--target", "library.py:Absent"),
        (*BAD, "-k", "floor"),  # nothing is judged
        (*BAD, "--known", "absent.toml"),
        (*BAD, "--junit", "library.py/junit.xml"),
    ):
        failed = run(tmp_path, *arguments)
        assert failed.status == 2
        assert before.items() <= contents(failed.report).items()


def test_a_saved_run_of_the_first_release_opens_whole(tmp_path):
    stored = json.loads(gzip.decompress((SAVED / RUN_FILE).read_bytes()))
    assert stored["format"] == 1
    again = json.loads(gzip.decompress(Run.load(SAVED).to_bytes()))
    width = len(stored["columns"])
    again.update(columns=again["columns"][:width], rows=[r[:width] for r in again["rows"]])
    assert {key: again[key] for key in stored} == stored
    done = conformance(tmp_path, "report", SAVED)
    assert [r["verdict"] for r in done.rows] == [r[8] for r in stored["rows"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "has format 2, but this release reads 1"),
        ({"rows": [["a"]]}, "not a saved run"),
        ({"rows": [list(row(verdict="fine"))]}, "unknown verdict"),
        ({"rows": [list(row(error="x"))]}, "wrong type"),
        ({"targets": []}, "wrong type"),
        ({"targets": {}}, "not described"),
    ],
)
def test_a_damaged_or_newer_saved_run_is_refused(tmp_path, change, message):
    stored = json.loads(gzip.decompress(run_of(row()).to_bytes()))
    (tmp_path / RUN_FILE).write_bytes(gzip.compress(json.dumps({**stored, **change}).encode()))
    with pytest.raises(BadInput, match=message):
        Run.load(tmp_path)
