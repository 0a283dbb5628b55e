import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import KEY, synthetic_clip
from vllm_omni_chatterbox import VoiceStore

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
expect.set_options(timeout=30_000)

# What a page cannot be asked for afterwards: its audio contexts and its microphones.
WATCH_DEVICES = """
window.contexts = [];
window.AudioContext = class extends AudioContext { constructor(...given) { super(...given); contexts.push(this); } };
window.tracks = [];
const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
if (open) navigator.mediaDevices.getUserMedia = async (wish) => {
    const microphone = await open(wish);
    tracks.push(...microphone.getTracks());
    await window.permission;
    return microphone;
};
"""


@pytest.fixture(scope="module")  # while Playwright runs, no other test could start an event loop
def browser(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    (microphone := tmp_path_factory.mktemp("microphone") / "hum.wav").write_bytes(synthetic_clip(5))
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-quic"]
    with sync_playwright() as playwright:
        flags.append(f"--use-file-for-fake-audio-capture={microphone}")
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def new_tab(browser, demo_server):
    """Opens the page in one more tab of the same browser. No tab may throw, or ask another host for anything."""
    context, faults = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []
    context.add_init_script(WATCH_DEVICES)
    context.on("weberror", lambda fault: faults.append(fault.error))
    ours = (demo_server.url, "blob:", "data:")
    context.on("request", lambda request: request.url.startswith(ours) or faults.append(request))

    def open_tab(keys=(KEY,)):
        page = context.new_page()
        page.goto(demo_server.url)
        for key in keys:
            page.get_by_label("API key", exact=True).fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#model") if key == KEY else page.locator("#key-error")).to_be_visible()
        return page

    yield open_tab
    context.close()
    assert faults == []


@pytest.fixture
def page(new_tab):
    return new_tab()


@pytest.fixture
def voices(demo_server):
    """The server's store, which is left as it was found."""
    before = set(demo_server.voices.iterdir())
    yield VoiceStore(demo_server.voices)
    for path in set(demo_server.voices.iterdir()) - before:
        path.unlink()
