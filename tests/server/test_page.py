import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import KEY, RATE, SENTENCES, assert_same_audio, eventually, metric, synthetic_clip
from vllm_omni_chatterbox.audio.decode import decode

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    (microphone := tmp_path_factory.mktemp("microphone") / "hum.wav").write_bytes(synthetic_clip(5))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-quic"]
    with sync_playwright() as playwright:
        flags.append(f"--use-file-for-fake-audio-capture={microphone}")
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser, demo_server):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda request: request.url.startswith((demo_server.url, "blob:", "data:")) or faults.append(request)
    )
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(demo_server.url)
    for key in ("wrong", KEY):
        page.get_by_label("API key", exact=True).fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#model") if key == KEY else page.locator("#key-error")).to_be_visible()
    yield page
    context.close()
    assert faults == []


def test_a_take_plays_and_its_copied_code_makes_it_again(page, tmp_path):
    page.get_by_label("Text to speak").fill(f"It's <name> here, my friend. {SENTENCES[1]}")
    page.get_by_role("slider", name="Temperature").fill("0.6")
    page.keyboard.press("Control+Enter")
    for sentence in ("It's <name> here, my friend.", SENTENCES[1]):
        page.wait_for_selector(f'#transcript [aria-current]:text-is("{sentence}")')
    expect(page.locator("#first-audio")).to_contain_text("ms")
    expect(page.locator("#takes .facts")).to_contain_text("temperature 0.6")
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    take = decode(download.value.path().read_bytes(), RATE)

    for name, program in (("curl", "bash"), ("Python", sys.executable)):
        page.get_by_text(f"Copy as {name}").click()
        code = page.evaluate("navigator.clipboard.readText()")
        assert KEY not in code
        subprocess.run([program, "-c", code], cwd=tmp_path, env={"CHATTERBOX_API_KEY": KEY}, check=True)
        assert_same_audio(decode((tmp_path / "take.wav").read_bytes(), RATE), take)
        (tmp_path / "take.wav").unlink()


def test_stop_cancels_the_request(page, http):
    page.get_by_label("Text to speak").fill(" ".join(SENTENCES * 20))
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#length")).to_contain_text("s")
    assert metric(http, "chatterbox_queue_depth") == 1
    page.keyboard.press("Escape")
    expect(page.locator("#takes .facts")).to_contain_text("stopped")
    eventually(lambda: metric(http, "chatterbox_queue_depth") == 0)


def test_errors_are_in_the_servers_words(page):
    page.get_by_label("Text to speak").fill("a [pause:<i>x</i> y] b [pause:99s]")
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#error")).to_contain_text("is no duration")


def test_a_voice_from_the_microphone_is_heard_converted_to_and_deleted(page, clips):
    page.get_by_role("button", name="Add").click()
    page.get_by_label("Name").fill("O'Hara")
    page.get_by_text("Record instead").click()
    expect(page.get_by_text("Stop recording")).to_be_visible()
    page.wait_for_timeout(2500)
    page.get_by_text("Stop recording").click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#voice")).to_have_value("O'Hara")

    page.get_by_role("button", name="Hear").click()
    expect(page.locator("#hear-voice")).to_have_text("Pause")
    page.locator("#source").set_input_files(clips[0])
    expect(page.locator("#takes .facts")).to_contain_text("converted to O'Hara")
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#voice")).to_have_value("default")


def test_a_voice_from_a_bad_file_is_explained(page):
    page.get_by_role("button", name="Add").click()
    page.get_by_label("Name").fill("Letter")
    page.get_by_label("A clip").set_input_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": b"words " * 99})
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#voice-error")).to_contain_text("not audio")


def test_a_dropped_text_file(page):
    make = """bytes => {
        const drag = new DataTransfer();
        drag.items.add(new File([new Uint8Array(bytes)], "a.txt"));
        return drag;
    }"""
    for encoding in ("utf-16", "cp1252"):
        drag = page.evaluate_handle(make, list(f"Café in {encoding}".encode(encoding)))
        page.dispatch_event("#compose", "drop", {"dataTransfer": drag})
        expect(page.get_by_label("Text to speak")).to_have_value(f"Café in {encoding}")


def test_only_the_models_own_controls_are_shown_and_a_phone_needs_no_sideways_scroll(page):
    expect(page.get_by_role("slider", name="Exaggeration")).to_have_value("0.5")
    expect(page.locator("#language")).to_be_hidden()
    model = {
        "id": "turbo",
        "name": "turbo",
        "controls": {"top_k": 1000},
        "languages": {"en": "English", "de": "German"},
    }
    page.route("**/v1/audio/models", lambda route: route.fulfill(json={"models": [model | {"tags": ["[laugh]"]}]}))
    page.set_viewport_size({"width": 340, "height": 700})
    page.reload()
    expect(page.locator("#controls span")).to_have_text(["Speed", "Top-k"])
    expect(page.locator("#language")).to_be_visible()
    page.get_by_label("Text to speak").fill("Ha")
    page.get_by_role("button", name="[laugh]").click()
    expect(page.get_by_label("Text to speak")).to_have_value("Ha [laugh] ")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
