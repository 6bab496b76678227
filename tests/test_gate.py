"""`conformance diff` and `conformance report`."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import conformance, write
from reported import BAD, GOOD, HOSTILE, row, run, run_of

from conformance.errors import BadInput
from conformance.reports.changes import compare
from conformance.reports.merge import merge
from conformance.results import RUN_FILE, Run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    run(folder, *GOOD, out="good")
    run(folder, *BAD, out="bad")
    run(folder, *GOOD, *BAD, out="both")
    return folder


def save(path, saved):
    path.mkdir()
    (path / RUN_FILE).write_bytes(saved.to_bytes())
    return path


def shards(whole, count):
    cases = list(dict.fromkeys(r.case for r in whole.rows))
    for index in range(count):
        own = cases[index::count]
        about = {"shard": [index + 1, count], "positions": [cases.index(case) for case in own]}
        rows = [r for r in whole.rows if r.case in own]
        yield replace(whole, rows=rows, about={**whole.about, **about})


def merged(*runs):
    return merge([(Path(f"part{n}"), part) for n, part in enumerate(runs)])


def test_an_upgrade_that_breaks_things_fails_the_gate(folder):
    done = conformance(folder, "diff", "good", "bad", "--junit", "d.xml", "--markdown", "d.md")
    assert done.status == 1
    assert "good → bad: library 1.0 → 2.0" in done.out
    assert "Newly failing (6)" in done.out
    assert "No longer supported (1)\n  bad: floor value: pass → unsupported in t/floor" in done.out
    assert "\x1b" not in done.out
    tests = ElementTree.parse(folder / "d.xml").iter("testcase")
    passed = {test.get("name"): test.find("failure") is None for test in tests}
    assert [name for name in passed if passed[name]] == ["t/sqrt"]
    assert HOSTILE in passed
    assert "7 regressions" in (folder / "d.md").read_text(encoding="utf-8")


def test_fixes_and_unchanged_faults_pass_the_gate(folder):
    done = conformance(folder, "diff", "bad", f"good/{RUN_FILE}")
    assert (done.status, "Fixed (6)" in done.out, "Newly supported (1)" in done.out) == (0, 1, 1)
    assert conformance(folder, "diff", "bad", "bad").status == 0


@pytest.mark.parametrize(
    ("old", "new", "heading", "fails"),
    [
        ({}, {"verdict": "imprecise"}, "newly failing", True),
        ({}, {"verdict": "wrong", "known": True}, "newly failing", True),
        ({"verdict": "unsupported"}, {"verdict": "crash"}, "newly failing", True),
        ({"verdict": "imprecise"}, {"verdict": "wrong"}, "changed for the worse", True),
        (
            {"verdict": "wrong", "error": 0.01},
            {"verdict": "wrong", "error": 1.0},
            "changed for the worse",
            True,
        ),
        ({}, {"verdict": "unsupported"}, "no longer supported", True),
        ({"verdict": "wrong"}, {"verdict": "unsupported"}, "no longer supported", True),
        ({}, {"route": "composed"}, "no longer supported", True),
        ({"verdict": "wrong"}, {"verdict": "imprecise"}, "changed in verdict", False),
        ({"verdict": "crash"}, {"verdict": "error"}, "changed in verdict", False),
        ({"verdict": "wrong"}, {"verdict": "undecided"}, "changed in verdict", False),
        ({}, {"verdict": "convention", "cause": "flush-to-zero"}, "changed in verdict", False),
        ({"verdict": "wrong"}, {}, "fixed", False),
    ],
)
def test_each_change_has_its_heading(old, new, heading, fails):
    comparison = compare(run_of(row(**old)), run_of(row(**new)))
    assert [change.heading for change in comparison.changes] == [heading]
    assert bool(comparison.regressions) is fails


def test_a_target_that_vanished_is_a_regression_unless_asked(folder):
    done = conformance(folder, "diff", "both", "bad")
    assert (done.status, "No longer run (8)" in done.out) == (1, True)
    assert conformance(folder, "diff", "both", "bad", "--common").status == 0


def test_the_gate_cannot_pass_on_nothing(tmp_path):
    with pytest.raises(BadInput, match="in common"):
        compare(run_of(row("a")), run_of(row("b")))
    save(tmp_path / "old", run_of(row()))
    save(tmp_path / "cut", run_of(row(), interrupted=True))
    for new, message in (("cut", "incomplete"), ("nowhere", "no saved run")):
        done = conformance(tmp_path, "diff", "old", new)
        assert (done.status, message in done.err) == (2, True)


def test_runs_of_other_targets_merge_into_what_one_run_gives(folder):
    done = conformance(folder, "report", "good", "bad")
    assert done.status == 1
    assert (done.report / "results.csv").read_bytes() == (folder / "both/results.csv").read_bytes()


def test_real_shards_merge_into_what_one_run_gives(folder, tmp_path):
    parts = [run(tmp_path, *BAD, "--shard", f"{n}/2", out=f"part{n}").report for n in (2, 1)]
    done = conformance(tmp_path, "report", *parts)
    assert (done.report / "results.csv").read_bytes() == (folder / "bad/results.csv").read_bytes()


def test_shards_merge_in_any_order_and_in_stages(folder):
    whole = Run.load(folder / "both")
    a, b, c = shards(whole, 3)
    for result in (merged(c, a, b), merged(merged(c, b), a), merged(a, b, c, b)):
        assert (result.rows, result.gaps) == (whole.rows, [])
        assert result.exhibits["t/exp"]["worst"] == whole.exhibits["t/exp"]["worst"]


def test_a_missing_shard_is_named_and_fails(folder, tmp_path):
    a, _, c = shards(Run.load(folder / "good"), 3)
    parts = save(tmp_path / "a", a), save(tmp_path / "c", c)
    done = conformance(tmp_path, "report", *parts, "--junit", "j.xml", "--markdown", "m.md")
    assert done.status == 2
    files = (done.report / "report.html", tmp_path / "j.xml", tmp_path / "m.md")
    for text in (done.err, *(file.read_text(encoding="utf-8") for file in files)):
        assert "shard 2/3 is missing" in text


def test_parts_that_do_not_belong_together_are_refused():
    with pytest.raises(BadInput, match="other versions"):
        merged(run_of(row("a")), run_of(row("b"), version="2.0"))
    first, _ = shards(run_of(row("a"), row("b")), 2)
    other, _ = shards(run_of(row("x"), row("y")), 2)
    with pytest.raises(BadInput, match="another selection"):
        merged(first, other)


def test_only_all_the_shards_can_say_that_an_entry_is_fixed(tmp_path):
    write(
        tmp_path / "k.toml",
        """
        format = 1
        [[known]]
        cases = ["t/*"]
        verdict = "wrong"
        cause = "nan-dropped"
        reason = "Gone."
        """,
    )
    assert "fixed" in run(tmp_path, *GOOD, "--known", "k.toml", out="whole").out
    parts = list(shards(Run.load(tmp_path / "whole"), 2))
    a, b = save(tmp_path / "a", parts[0]), save(tmp_path / "b", parts[1])
    assert "fixed" not in conformance(tmp_path, "report", a).out
    done = conformance(tmp_path, "report", a, b, "--strict")
    assert (done.status, done.out.count("fixed, so it can be removed")) == (1, 1)
    parts[1].rows[0] = parts[1].rows[0]._replace(verdict="wrong", cause="nan-dropped", known=True)
    done = conformance(tmp_path, "report", a, save(tmp_path / "c", parts[1]), "--strict")
    assert (done.status, "fixed" in done.out) == (0, False)


def test_a_change_of_verdict_shows_the_change_of_route_that_explains_it():
    (change,) = compare(run_of(row(route="composed")), run_of(row(verdict="wrong"))).changes
    assert change.step == "pass → wrong, and composed → native"
