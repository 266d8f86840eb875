"""The report, comparison and labelling pages in Chromium."""

import signal
import subprocess
from contextlib import contextmanager

import pytest
from support.clips import create_indexed_frames, write_test_video
from support.dataset import LOOKAWAY_COMMAND
from support.labelling import save_answers
from support.runs import create_case, write_run
from support.stevo import create_verdict_responder

import lookaway
from lookaway.results.labels import read_labels
from lookaway.runner import Flag
from lookaway.runner.exhibits import Band, Chart, Events, Line, Outline, Overlay
from lookaway.video import Clip

expect = pytest.importorskip("playwright.sync_api").expect
from support.browser import CHROMIUM_PATH, TIMEOUT_MS, launch_chromium  # noqa: E402

pytestmark = [pytest.mark.long, pytest.mark.skipif(not CHROMIUM_PATH, reason="no chromium on PATH")]

MARKUP = '<img src=x onerror="throw 1">\'"><b id=injected>&amp;'


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as launched_browser:
        yield launched_browser


@pytest.fixture
def page(browser):
    """A page with its own cookies. The test fails if a script throws, or if a request leaves the loopback interface."""
    new_page, errors = browser.new_page(), []

    def record_external_request(request):
        if not request.url.startswith(("file:", "data:", "http://127.0.0.1:")):
            errors.append(request.url)

    new_page.set_default_timeout(TIMEOUT_MS)
    new_page.on("pageerror", lambda error: errors.append(error))
    new_page.on("request", record_external_request)
    yield new_page
    new_page.close()
    assert not errors


def play_video(page):
    """Start the page's video, and wait until it has played for 0.1 seconds."""
    page.evaluate("document.querySelector('video').play()")
    page.wait_for_function("(({played}) => played.length && played.end(0) > 0.1)(document.querySelector('video'))")


def test_moved_report_filters_cases_plays_video_and_shows_markup_as_text(page, stevo, server, tmp_path):
    reason = f"</script>{MARKUP}"
    stevo.add_task(MARKUP, f"Push {reason}", level=2, prompts={"video_WM": reason, "camera_WM": reason})
    stevo.add_task("melt_curtain")
    stevo.add_task("melt_00")
    server.respond = lambda body: create_verdict_responder(occlusion_done=False)(body).replace(
        "something", reason.replace('"', '\\"')
    )
    scorecard = stevo.run_suite(server.build_spec(), model_id=MARKUP)
    stevo.video_directory.rename(tmp_path / "moved-videos")
    page.goto((stevo.output_directory.rename(tmp_path / "moved #1 é") / "report.html").as_uri())
    rows = page.locator("#list li:visible")
    expect(rows).to_have_count(3)
    expect(rows.last).to_contain_text("melt_00")  # The worst cases are first, and only this one needs no occlusion.
    page.select_option("#flag", "*")
    expect(rows).to_have_count(sum(bool(result.flags) for result in scorecard.cases))
    page.select_option("#flag", "")
    page.fill("#search", "injected")
    expect(rows).to_have_count(1)
    for selector in ("h1", "#case h2", "#case .prompt", ".judgement td.prose >> nth=1"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert not page.locator("#injected").count()
    expect(page.locator("img")).to_have_count(4)
    page.wait_for_function("[...document.images].every(image => image.naturalWidth === 64)")
    page.fill("#search", "MELT baseline")
    expect(page.locator("#count")).to_have_text("1 of 3")
    play_video(page)
    page.click(".strip figure >> nth=2")
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(0.25, abs=0.01)
    page.fill("#search", "")
    page.click("#list li >> nth=0")
    first_heading = page.inner_text("#case h2")
    page.keyboard.press("j")
    second_heading = page.inner_text("#case h2")
    page.reload()
    assert page.inner_text("#case h2") == second_heading != first_heading


def test_overlays_are_synchronised_with_a_transcoded_video(page, tmp_path):
    write_test_video(video_path := tmp_path / "clip.avi", create_indexed_frames(20), codec="mpeg4")
    boxes = Outline(label=MARKUP, expected=True, boxes=[None, (0.5, 0.25, 1, 0.5)])
    bands = [Band(label=MARKUP, start=1, end=2, passed=False)]
    lines = [Line(name=MARKUP, points=[(0, 0), (0.5, float("nan")), None, (2, 1)])]
    exhibits = [
        Overlay(title="boxes", times=[0, 1], outlines=[boxes]),
        Events(title="events", bands=bands),
        Chart(title="state", x_label="time (s)", y_label=MARKUP, lines=lines, shaded=bands),
    ]
    case_result = create_case(
        "a",
        0.5,
        clip=Clip(video_path),
        exhibits=exhibits,
        flags=[Flag(code=MARKUP, message=MARKUP)],
        facets={MARKUP: MARKUP},
    )
    calibration = {"calibration": [{"judge": "j", "summary": MARKUP}]}
    page.goto((write_run(tmp_path / "run", [case_result], provenance=calibration) / "report.html").as_uri())
    expect(page.locator("#calibration")).to_contain_text(MARKUP)
    expect(page.locator("svg .shade")).to_be_visible()
    expect(page.locator(".boxes div")).to_be_hidden()
    page.wait_for_function("document.querySelector('.screen').style.getPropertyValue('--aspect')")
    page.click(".lane button")
    expect(page.locator(".boxes div")).to_be_visible()
    video_box, overlay_box = (page.locator(selector).bounding_box() for selector in ("video", ".boxes div"))
    assert video_box["width"] / video_box["height"] == pytest.approx(64 / 48, abs=0.01)
    assert overlay_box["x"] - video_box["x"] == pytest.approx(video_box["width"] / 2, abs=1)
    assert overlay_box["height"] == pytest.approx(video_box["height"] / 4, abs=1)
    assert not page.locator("#injected").count()
    play_video(page)


def test_comparison_page_links_to_its_runs(page, tmp_path):
    runs = write_run(tmp_path / "a #b", [0.9, 0.8], MARKUP), write_run(tmp_path / "c", [0.1, 0.2])
    lookaway.compare(runs, out=tmp_path / "out")
    page.goto((tmp_path / "out/report.html").as_uri())
    page.click("#leaderboard b a >> nth=0")
    expect(page.locator("h1")).to_have_text(MARKUP)


@contextmanager
def run_view_command(run_directory, stop_signal):
    """Start `lookaway view`, yield its URL, and then stop it with `stop_signal`."""
    with subprocess.Popen([*LOOKAWAY_COMMAND, "view", run_directory], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(word for word in process.stdout.readline().split() if word.startswith("http"))
        finally:
            process.send_signal(stop_signal)
    assert process.returncode == (0 if stop_signal == signal.SIGTERM else -stop_signal)


def wait_until_answerable(page):
    expect(page.locator("#questions button").last).to_be_enabled()


def press_keys(page, *keys):
    wait_until_answerable(page)
    for key in keys:
        page.keyboard.press(key)


def read_saved_answers(page, run_directory):
    expect(page.locator("#saved")).to_have_text("Saved")
    return [label.answer for label in read_labels(run_directory)]


def test_labels_persist_and_results_stay_hidden_after_a_restart_and_after_finishing(page, judged_run):
    with run_view_command(judged_run, signal.SIGKILL) as url:
        page.goto(url)
        expect(page.locator("#list")).to_be_hidden()
        page.click("text=Label blind")
        page.fill("#start input", "Ada")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("ada: case 1 of 12")
        play_video(page)
        for keys in (("ArrowRight", *"yy"), "ny", ("u", "ArrowUp", *"nn")):
            press_keys(page, *keys)
        assert read_saved_answers(page, judged_run) == [True, True, False, True, False, False]
        wait_until_answerable(page)
    page.keyboard.press("y")
    expect(page.locator("#error")).to_contain_text("was not saved")
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)
    with run_view_command(judged_run, signal.SIGTERM) as url:
        page.goto(url)
        page.click("text=Continue as ada (3 of 12)")
        expect(page.locator("h1")).to_have_text("ada: case 4 of 12")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("[aria-pressed=true]")).to_have_text(["No", "No"])
        page.click("#finish")
        expect(page.locator("#labels")).to_contain_text("ada, 3 cases of 12")
        assert page.request.get(f"{url}scorecard.json").status == 403
        page.click("#reveal")
        expect(page.locator(".judgement")).to_be_visible()
        expect(page.locator(".judgement")).to_contain_text("SECRET")
        expect(page.locator("#labels")).to_contain_text("ada, 3 cases")
        page.goto(f"{url}?annotator=ada")
        expect(page.locator("#locked-note")).to_be_visible()


def test_double_click_and_repeated_keys_do_not_answer_the_next_case(page, judged_run):
    page.clock.install()
    with lookaway.view(judged_run) as viewer:
        page.goto(f"{viewer.url}?annotator=ada")
        wait_until_answerable(page)
        page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
        page.keyboard.down("n")
        page.keyboard.down("n")  # A second key-down event without a key-up event is an automatic repeat.
        page.keyboard.up("n")
        assert read_saved_answers(page, judged_run) == [False]
        button_box = page.locator("#questions li >> nth=1 >> text=Yes").bounding_box()
        page.mouse.dblclick(button_box["x"] + 5, button_box["y"] + 5)
        page.wait_for_function("document.querySelector('video').readyState >= 2")
        page.clock.run_for(500)
        page.mouse.click(button_box["x"] + 5, button_box["y"] + 5)
        page.keyboard.press("y")
        expect(page.locator("h1")).to_have_text("ada: case 2 of 12")
        assert read_saved_answers(page, judged_run) == [False, True]
        page.clock.resume()
        press_keys(page, "u")
        assert read_saved_answers(page, judged_run) == [False, True, None]


def test_case_accepts_no_answer_until_its_video_is_displayed(page, judged_run):
    delayed_requests = []
    page.clock.install()
    page.route("**/*.mp4", lambda route: delayed_requests.append(route))
    with lookaway.view(judged_run) as viewer:
        with page.expect_request("**/*.mp4"):
            page.goto(f"{viewer.url}?annotator=ada", wait_until="commit")
        page.clock.run_for(5000)
        page.keyboard.press("y")
        expect(page.locator("#questions button:enabled")).to_have_count(0)
        delayed_requests[0].abort()
        press_keys(page, "y", "u")  # For a video that failed to load, only "cannot tell" is accepted.
        assert read_saved_answers(page, judged_run) == [None]


def test_showing_verdicts_takes_one_click_and_prevents_labelling_in_that_browser(page, judged_run):
    with lookaway.view(judged_run) as viewer:
        page.goto(viewer.url)
        expect(page.locator(".judgement")).to_be_hidden()
        page.click("#verdict-gate button")
        expect(page.locator(".judgement")).to_be_visible()
        page.reload()
        expect(page.locator(".judgement")).to_be_visible()
        page.goto(f"{viewer.url}?annotator=ada")
        expect(page.locator("#locked-note")).to_be_visible()
        page.click("#finish")
        expect(page.locator(".judgement")).to_be_visible()


def test_reader_gives_a_name_to_view_a_run_that_is_being_labelled(page, judged_run):
    save_answers(judged_run, "ada", [True])
    with lookaway.view(judged_run) as viewer:
        page.goto(f"{viewer.url}?annotator=..")
        expect(page.locator("#error")).to_contain_text("40")
        page.fill("#start input", "Cy")
        page.click("#view-results")
        expect(page.locator(".judgement")).to_be_visible()
