"""report.html, clicked through in a real browser."""

import json
import random
import shlex
import shutil
import subprocess
import sys
import time

import pytest
from harness import ROOT, conformance
from reported import BAD, GOOD, HOSTILE, row, run, run_of

from conformance.reports import folder
from conformance.reports import page as page_writer
from conformance.results import Run

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=20_000)

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        pytest.skip(f"the page's tests need a browser on PATH: {', '.join(BROWSERS)}")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=["--disable-gpu", *OFFLINE])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def show(tab):
    """Opens a report. The test fails if the page logs an error or asks for anything else."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda r: "report.html" in r.url or problems.append(r.url),
    }

    def show(report, view=""):
        tab.goto(f"{(report / 'report.html').as_uri()}#{view}")
        tab.locator("#tabs a").first.wait_for(state="attached")
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light")
    assert not problems


@pytest.fixture(scope="module")
def report(browser, tmp_path_factory):
    return run(tmp_path_factory.mktemp("page"), *GOOD, *BAD).report


def names(page):
    return page.locator(".matrix tbody th a")


def test_the_scoreboard_counts_routes_apart_and_unsupported_as_not_passing(show, tmp_path):
    rows = [row("a"), row("b", "unsupported"), row("c", "convention", route="derived")]
    folder.write(run_of(*rows), tmp_path)
    lines = show(tmp_path).locator(".scores tbody tr")
    expect(lines).to_contain_text(["native 50.0%", "derived 100.0%"])


def test_a_fault_opens_into_its_evidence(show, report):
    page = show(report, "dtype=float32")
    expect(page.locator("h1")).to_contain_text("new faults")
    page.get_by_role("link", name="exp value on bad").click()
    expect(page.locator(".program")).to_have_text("y = exp(x)")
    expect(page.locator(".worst th")).to_have_text(
        ["index", "x", "expected", "got", "bound", "good gave"]
    )
    index, x, expected, got, bound, other = page.locator(".worst td").all_inner_texts()
    assert (index, x, expected) == ("[7]", "3", "20.0855369")
    assert float(got) == pytest.approx(20.2864, rel=1e-5)
    assert abs(float(other) - float(expected)) < float(bound.removeprefix("± ")) < 1e-4
    expect(page.locator(".inputs")).to_contain_text("float32[8] [-4, -3,")
    expect(page.locator(".plot canvas")).to_be_visible()
    expect(page.locator(".u-legend")).to_contain_text("bound")


def test_the_command_that_it_shows_reproduces_the_case(show, report):
    words = shlex.split(show(report, "case=t/exp").locator(".copyable pre").inner_text())
    assert words[:3] == ["conformance", "repro", "t/exp"]
    assert "exp" in conformance(report.parent, *words[1:]).out


def test_a_script_is_in_the_page_on_request(show, tmp_path):
    page = show(run(tmp_path, *BAD, "-k", "t/exp", "--scripts", 1).report)
    page.locator(".faults .title").click()
    page.get_by_text("Standalone script").click()
    script = page.locator("details .copyable pre").inner_text()
    done = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True)
    assert (done.returncode, "20.28" in done.stdout + done.stderr) == (1, True)


def test_a_tensor_has_a_heat_map_and_a_loop_its_curves(show, report):
    expect(show(report, "case=t/matmul").locator(".heat[role=img] div")).to_have_count(3)
    page = show(report, "case=t/matmul")
    levels = page.locator(".heat[role=img] i").evaluate_all("all => all.map(i => i.className)")
    assert levels == ["level-0"] * 11 + ["level-4"]
    legend = show(report, "case=t/loop").locator(".u-legend").first.locator(".u-label")
    expect(legend).to_have_text(["step", "expected", "good", "bad"])


def test_the_matrix_opens_into_dtypes_then_cases_and_back(show, report):
    page = show(report)
    page.get_by_role("link", name="Operators").click()
    names(page).get_by_text("exp").click()
    expect(names(page)).to_have_text(["float32", "float64"])
    names(page).last.click()
    expect(names(page)).to_have_text(["t/exp@float64"])
    expect(page.locator(".tally")).to_contain_text(["1/1", "wrong"])
    page.reload()
    expect(names(page)).to_have_text(["t/exp@float64"])
    page.go_back()
    expect(names(page)).to_have_text(["float32", "float64"])


def test_each_filter_keeps_what_it_says(show, tmp_path):
    def pair(case, here, there, **changes):
        return row(case, here, **changes), row(case, there, target="u", **changes)

    rows = [
        *pair("fine", "pass", "pass", dtype="int8"),
        *pair("alone", "wrong", "pass", kind="second-gradient"),
        *pair("other", "pass", "crash", known=True),
        *pair("both", "wrong", "wrong", cause="nan-dropped"),
        *pair("lacking", "wrong", "unsupported"),
    ]
    folder.write(run_of(*rows), tmp_path)
    for label, value, kept in (
        ("Verdict", "crash", ["other"]),
        ("Dtype", "int8", ["fine"]),
        ("Kind", "gradients", ["alone"]),
        ("New", True, ["alone", "both", "lacking"]),
        ("Targets disagree", True, ["alone", "other"]),
    ):
        page = show(tmp_path, "view=cases")
        expect(names(page)).to_have_count(5)
        control = page.get_by_label(label, exact=True)
        control.check() if value is True else control.select_option(value)
        expect(names(page)).to_have_text(kept)
    show(tmp_path, "view=cases&target=t").get_by_label("Only this one fails").check()
    expect(names(page)).to_have_text(["alone"])
    assert page.url.endswith("#view=cases&target=t&alone=1")
    expect(names(show(tmp_path, "view=cases&q=NaN-drop"))).to_have_text(["both"])


def test_it_works_by_keyboard(show, report):
    page = show(report, "view=cases")
    expect(names(page)).to_have_count(7)
    page.keyboard.type("/matmul")
    expect(names(page)).to_have_text(["t/matmul"])
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "t/matmul":
            break
    page.keyboard.press("Enter")
    expect(page.locator("article h2")).to_be_focused()
    page.go_back()
    expect(names(page)).to_be_focused()


def test_text_stays_text(show, report, tmp_path):
    page = show(report, "view=cases")
    names(page).get_by_text("onerror").click()
    for part in ("article h2", ".program", ".detail"):
        expect(page.locator(part)).to_contain_text(HOSTILE)
    assert shlex.split(page.locator(".copyable pre").inner_text())[2] == HOSTILE
    assert page.locator("img").count() == 0
    texts = dict.fromkeys(("target", "op", "cause", "output", "reason"), HOSTILE)
    odd = row("__proto__", "wrong", known=True, link="javascript:alert(1)", **texts)
    folder.write(run_of(odd, version=HOSTILE, about={"cpu": HOSTILE}, fixed=[HOSTILE]), tmp_path)
    expect(show(tmp_path).locator(".reason")).to_contain_text(HOSTILE)
    assert page.locator("img, a[href^=javascript]").count() == 0
    assert (
        b'<meta name="generator" content="tensor-conformance">'
        in ((tmp_path / "report.html").read_bytes()[:500])
    )


def test_dark_and_narrow(show, report):
    page = show(report)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 28)"
    for view, part in (("", ".faults"), ("view=cases", ".matrix"), ("case=t/exp", "canvas")):
        expect(show(report, view).locator(part)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_conventions_stand_side_by_side_with_versions_and_cpu(show, tmp_path):
    saved = Run.load(ROOT / "tests" / "data" / "saved-run")
    folder.write(saved, tmp_path)
    page = show(tmp_path, "view=conventions")
    expect(page.locator(".conventions thead")).to_contain_text("tensorflowonnxruntimetorch")
    ties = page.locator(".conventions tr", has_text="maximum-ties").locator("td")
    expect(ties).to_contain_text(["the first gets the whole", "no native kernel", "half"])
    page.get_by_role("link", name="Run", exact=True).click()
    for text in (saved.about["cpu"], saved.targets["torch"]["versions"]["torch"], "opset"):
        expect(page.locator("#run")).to_contain_text(text, use_inner_text=True)


def test_a_model_lists_its_nodes_in_order_under_the_first_wrong_one(show, tmp_path):
    verdicts = {"z": "pass", "y": "imprecise", "x": "wrong", "a": "wrong"}
    folder.write(run_of(*(row(*pair, suite="model") for pair in verdicts.items())), tmp_path)
    page = show(tmp_path)
    expect(names(page)).to_have_text(list(verdicts))
    expect(page.locator(".first-wrong a")).to_have_text("x")


def test_details_that_do_not_fit_are_left_out_and_said_to_be(show, report, tmp_path, monkeypatch):
    monkeypatch.setattr(page_writer, "DATA_BYTES", 0)
    folder.write(Run.load(report), tmp_path)
    expect(show(tmp_path, "case=t/exp").locator("article")).to_contain_text("no room")


@pytest.mark.matrix
def test_300_000_rows_stay_small_and_open_quickly(show, report, tmp_path):
    """A tenth of the rows are discrepancies, each case's with numbers of its own."""
    draw, real = random.Random(0), Run.load(report).exhibits["t/exp"]
    rows, exhibits = [], {}
    for n in range(25_000):
        case = f"operators/op{n // 150}/float{16 << n % 3}/n{n}/ordinary"
        for target in "abcd":
            for output in ("y", "dx", "dx_dx"):
                verdict = draw.choices(["pass", "unsupported", "wrong"], [7, 2, 1])[0]
                detail = f"got {draw.random()}" if verdict == "wrong" else ""
                about = {"op": f"op{n // 150}", "target": target, "output": output}
                rows.append(row(case, verdict, detail=detail, **about))
        numbers = json.dumps([draw.random() for _ in range(100)])
        exhibits[case] = {**real, "inputs": {"x": numbers}}
    started = time.process_time()
    size = folder.write(run_of(*rows, exhibits=exhibits), tmp_path).stat().st_size
    writing = time.process_time() - started
    # The browser's own working time, which a busy machine does not stretch.
    page = show(report)
    meter = page.context.new_cdp_session(page)
    meter.send("Performance.enable", {"timeDomain": "threadTicks"})
    show(tmp_path).locator(".faults .title").first.wait_for(timeout=60_000)
    spent = {x["name"]: x["value"] for x in meter.send("Performance.getMetrics")["metrics"]}
    opening = spent["TaskDuration"]
    print(f"written in {writing:.1f} s, {size / 1e6:.1f} MB, opened in {opening:.2f} s")
    assert size < 10_000_000 and 0 < opening < 2
    page.locator(".faults .title").first.click()
    expect(page.locator(".program")).to_be_visible(timeout=60_000)
