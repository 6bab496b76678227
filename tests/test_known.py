"""Known discrepancies: what an entry excuses, when it is stale, and `--update-known`."""

import tomllib

import pytest
from harness import conformance, write
from reported import BAD, GOOD, row, run, run_of

from conformance.errors import BadInput
from conformance.known import Known, read_entries
from conformance.known_update import update

ENTRY = """
[[known]]
target = "t"
cases = ["a", "b/*"]
kinds = ["value"]
verdict = "wrong"
cause = "nan-dropped"
max_error = 0.5
reason = "Why."
link = "https://example.org/1"
"""
DROPPED = {"verdict": "wrong", "cause": "nan-dropped"}


def known_from(folder, text=ENTRY):
    return Known(read_entries(write(folder / "k.toml", "format = 1\n" + text)))


def test_an_entry_excuses_what_it_names_and_nothing_else(tmp_path):
    known, named = known_from(tmp_path), row("b/1", **DROPPED)
    assert known.mark(named) == named._replace(
        known=True, reason="Why.", link="https://example.org/1"
    )
    changes = {"case": "ab", "target": "u", "kind": "gradient", "verdict": "crash", "cause": ""}
    for key, value in {**changes, "error": 0.6}.items():
        assert known.mark(named._replace(**{key: value})).is_new, key


@pytest.mark.parametrize(
    ("rows", "whole", "fixed"),
    [
        ([row("a"), row("b/1")], True, True),
        ([row("a"), row("b/1")], False, False),
        ([row("a")], True, False),
        ([row("b/1")], True, False),
        ([row("a"), row("b/1", "unsupported")], True, False),
        ([row("a"), row("b/1"), row("b/2", **DROPPED, error=9.0)], True, False),
    ],
)
def test_an_entry_is_fixed_only_once_all_its_cases_are_seen_to_be(tmp_path, rows, whole, fixed):
    assert bool(known_from(tmp_path).fixed(rows, whole_suites=whole)) is fixed


def test_an_intermittent_entry_excuses_but_is_never_fixed(tmp_path):
    known = known_from(tmp_path, ENTRY + "intermittent = true\n")
    assert not known.fixed([row("a"), row("b/1")], whole_suites=True)
    assert known.mark(row("a", **DROPPED)).known


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('cause = "nan-dropped"', "", "exact case ids"),
        ('"Why."', '" "', "cannot be empty"),
        ('"wrong"', '"pass"', "unknown verdict"),
        ("0.5", "nan", "max_error"),
        ("kinds", "kind", "the nearest is 'kinds'"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place(tmp_path, old, new, message):
    with pytest.raises(BadInput, match=f"k.toml: entry 1: .*{message}"):
        known_from(tmp_path, ENTRY.replace(old, new))


def test_recording_triaging_and_pruning_a_known_file(tmp_path):
    file = tmp_path / "k.toml"
    assert run(tmp_path, *BAD, "--update-known", "k.toml").status == 0
    entries = tomllib.loads(file.read_text(encoding="utf-8"))["known"]
    assert not any("*" in case for entry in entries for case in entry["cases"])
    (exp,) = [entry for entry in entries if "t/exp" in entry["cases"]]
    assert (exp["outputs"], exp["versions"], exp["max_error"]) == (["y"], ["2.0"], 0.01)

    edited = "# Ours.\n" + file.read_text(encoding="utf-8").replace("Not yet triaged.", "Seen.")
    file.write_text(edited, encoding="utf-8")
    done = run(tmp_path, *BAD, "--update-known", "k.toml", "--strict")
    assert (done.status, file.read_text(encoding="utf-8")) == (0, edited)
    assert {r["known"] for r in done.rows if r["verdict"] == "wrong"} == {"True"}

    write(tmp_path / "conformance.toml", '[targets.bad]\nadapter = "library.py:Good"')
    done = run(tmp_path, "--target", "bad", "--known", "k.toml")
    assert (done.status, done.out.count("fixed, so it")) == (0, len(entries))
    assert conformance(tmp_path, "report", done.report, "--strict").status == 1
    done = conformance(tmp_path, "report", done.report, "--strict", "--update-known", "k.toml")
    assert (done.status, file.read_text(encoding="utf-8")) == (0, "# Ours.\nformat = 1\n")


COMMENTED = """\
# About the file.
format = 1

# About a.
[[known]]  # beside a
cases = ["a"]
verdict = "crash"
reason = "A."

# About b.
[[known]]
cases = [
    "b1",
    "b2",  # beside b2
]
verdict = "wrong"
max_error = 0.1  # measured
reason = '''B.
# not a comment'''

# The end.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_updating_keeps_the_words_of_what_stays(tmp_path, newline):
    file = tmp_path / "k.toml"
    file.write_bytes(COMMENTED.replace("\n", newline).encode())
    today = run_of(row("a"), row("b1"), row("b2", "wrong", error=0.234), row("c", "timeout"))
    changes = update(file, today, whole_suites=True)
    assert [change.split()[0] for change in changes] == ["removed", "removed", "raised", "added"]
    text = file.read_bytes().decode()
    assert text.count("\n") == text.count(newline)
    for kept in ("About the file", "About b", "beside b2", "0.24  # measured", "The end"):
        assert kept in text
    assert "About a" not in text and "beside a" not in text
    b, c = read_entries(file)
    assert (b.cases, b.reason.splitlines(), b.versions) == (
        ("b2",),
        ["B.", "# not a comment"],
        ("1.0",),
    )
    assert (c.cases, c.verdict) == (("c",), "timeout")


def test_updating_leaves_entries_whose_cases_did_not_run(tmp_path):
    file = write(tmp_path / "k.toml", COMMENTED)
    assert update(file, run_of(row("other")), whole_suites=True) == []
    assert file.read_text() == COMMENTED


def test_updating_inline_entries(tmp_path):
    inline = 'format = 1\nknown = [{ cases = ["a"], verdict = "crash", reason = "A." }]\n'
    file = write(tmp_path / "k.toml", inline)
    update(file, run_of(row("a"), row("b", "crash"), row("c", "crash")), whole_suites=True)
    assert [entry.cases for entry in read_entries(file)] == [("b", "c")]


def test_a_recorded_entry_excuses_no_more_than_was_seen(tmp_path):
    seen = [row("a", "wrong", error=0.002), row("b", "wrong", error=5.0), row("*", "crash")]
    seen.append(row("c", "wrong", error=0.002, output="dx"))
    update(tmp_path / "k.toml", run_of(*seen), whole_suites=True)
    known = Known(read_entries(tmp_path / "k.toml"))
    assert [known.mark(r).known for r in seen] == [True, True, False, True]
    assert known.mark(row("a", "wrong", error=1.0)).is_new
    assert known.mark(row("a", "wrong", error=0.002, output="dx")).is_new


def test_a_file_that_is_not_a_known_file_is_never_rewritten(tmp_path):
    file = write(tmp_path / "pyproject.toml", '[project]\nname = "mine"\n')
    done = run(tmp_path, *GOOD, "--update-known", file)
    assert (done.status, file.read_text()) == (2, '[project]\nname = "mine"\n')
