import re
import subprocess
import sys
import wave

import pytest
from playwright.sync_api import expect

from tests.server.page.actions import (
    DONE,
    SOUNDS,
    answer_once,
    delta,
    downloaded,
    press,
    reload,
    reply_with,
    speak,
    text_box,
    unfold,
    until,
)
from tests.support import KEY, RATE, SENTENCES, SPEECH, assert_same_audio, eventually, metric, synthetic_clip
from tests.support import speak as speak_over_http
from vllm_omni_chatterbox.audio.decode import decode

BOOK = " ".join(SENTENCES * 20)


def test_a_take_plays_and_its_copied_code_makes_it_again(page, http, tmp_path):
    sentences = ["It's <name> here, my friend.", "Good morning to you."]
    text_box(page).fill(" ".join(sentences))
    unfold(page, "Controls")
    page.get_by_role("slider", name="Temperature").fill("0.6")
    with page.expect_response(f"**{SPEECH}") as response:
        page.keyboard.press("Control+Enter")
    for sentence in sentences:
        page.wait_for_selector(f'#transcript [aria-current]:has-text("{sentence}")')
    expect(page.locator("#first-audio")).to_contain_text("ms")
    expect(page.locator("#takes .facts")).to_contain_text("temperature 0.6")
    fields = {"seed": int(response.value.headers["x-seed"]), "temperature": 0.6, "split": "sentences"}
    whole = speak_over_http(http, " ".join(sentences), stream=False, **fields)
    assert len(downloaded(page)) == len(whole)
    slowly = "(audio, currentTime) => Object.assign(audio, { currentTime, playbackRate: 0.0625 }).play()"
    page.locator("#takes audio").evaluate(slowly, len(whole) / RATE - 0.3)
    expect(page.locator("#takes mark")).to_have_text(re.compile("to|you"))

    for name, program in (("curl", "bash"), ("Python", sys.executable)):
        press(page, f"Copy as {name}")
        code = page.evaluate("navigator.clipboard.readText()")
        assert KEY not in code
        subprocess.run([program, "-c", code], cwd=tmp_path, env={"CHATTERBOX_API_KEY": KEY}, check=True)
        with wave.open(str(tmp_path / "take.wav")) as header:
            assert header.getnframes() == len(whole)
        assert_same_audio(decode((tmp_path / "take.wav").read_bytes(), RATE), whole)
        (tmp_path / "take.wav").unlink()


def test_a_takes_settings_and_text_repeat_it(page, voices):
    voices.add("Ada", synthetic_clip(2))
    reload(page)
    reply_with(page, delta(0.1), DONE)
    unfold(page, "Controls")
    page.locator("#voice").select_option("Ada")
    page.get_by_role("slider", name="Guidance").fill("0.3")
    with page.expect_request(f"**{SPEECH}") as first:
        speak(page, "Hello.")

    page.locator("#voice").select_option("default")
    press(page, "Reset all")
    page.get_by_role("slider", name="Speed").fill("1.5")
    text_box(page).fill("Something else.")
    press(page, "Use these settings")
    press(page, "Use this text")
    expect(page.locator("#replaced")).to_contain_text("Something else.")
    with page.expect_request(f"**{SPEECH}") as second:
        press(page, "Speak")
    assert second.value.post_data_json == first.value.post_data_json | {"seed": 7}

    voices.delete("Ada")
    reload(page)
    press(page.locator("#takes li").first, "Use these settings")
    expect(page.locator(".outcome").first).to_contain_text("“Ada” no longer exists")


def test_a_take_that_is_stopped_or_left_keeps_what_arrived(page, http):
    speak(page, BOOK)
    expect(page.locator("#length")).to_contain_text("s")
    assert metric(http, "chatterbox_queue_depth") == 1
    page.keyboard.press("Escape")
    expect(page.locator("#takes .ending")).to_have_text("stopped")
    eventually(lambda: metric(http, "chatterbox_queue_depth") == 0)

    press(page, "Speak")
    expect(page.locator("#transcript span").nth(1)).to_be_attached()
    heard = float(page.locator("#length").inner_text().removesuffix(" s"))
    expect(page.locator("#length")).not_to_have_text(f"{heard} s")
    page.evaluate("() => { IDBDatabase.prototype.transaction = null }")  # a tab that is killed has no last word
    reload(page)
    expect(page.locator("#takes .ending")).to_have_text(["cut short", "stopped"])
    assert len(downloaded(page)) / RATE > heard - 0.05


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([], "The connection to the server broke."),
        ([{"error": {"type": "server_error", "message": "a stage died"}}], "The server failed. A stage died."),
    ],
    ids=["silently", "with an error"],
)
def test_a_broken_stream_is_kept_as_cut_short(page, ending, cause):
    reply_with(page, delta(0.2), delta(0.3), *ending)
    speak(page, "Hello.")
    expect(page.locator("#takes .ending")).to_have_text("cut short")
    expect(page.locator("#takes .warnings")).to_have_text(cause)
    assert len(downloaded(page)) == RATE // 2


def test_takes_outlast_a_reload_until_they_are_deleted(page):
    reply_with(page, delta(0.1), DONE)
    for number in range(21):
        page.evaluate("text => { document.querySelector('#text').value = text; speak.click() }", f"Take {number}")
        expect(page.locator("#takes .said").first).to_have_text(f"Take {number}")
    newest = downloaded(page)
    reload(page)
    press(page, "Show earlier takes")
    expect(page.locator("#takes .said")).to_have_text([f"Take {number}" for number in reversed(range(21))])
    assert (downloaded(page) == newest).all()

    answer_once(page, accept=True)
    press(page.locator("#takes li").first, "Delete this take")
    reload(page)
    expect(page.locator("#takes .said").first).to_have_text("Take 19")
    asked = answer_once(page, accept=True)
    press(page, "Delete all")
    expect(page.locator("#history")).to_be_hidden()
    assert asked == ["Delete all 20 takes?"]


def test_one_sound_at_a_time_and_stop_is_silence(page, voices):
    voices.add("Ada", synthetic_clip(20))
    reload(page)
    page.locator("#voice").select_option("Ada")
    reply_with(page, delta(20), DONE)
    starts = {
        "live": lambda: speak(page, "Hello."),
        "take": lambda: page.locator("#takes audio").last.evaluate("audio => audio.play()"),
        "voice": lambda: (press(page, "Hear"), expect(page.locator("#hear-voice")).to_have_text("Pause")),
    }
    for name in ("live", "take", "voice", "live", "voice", "take"):
        starts[name]()
        page.wait_for_timeout(100)
        assert page.evaluate(SOUNDS) == 1, name
    for start in starts.values():
        start()
        press(page, "Stop")
        expect(page.locator("#stop")).to_be_hidden()
        until(page, "document.querySelector('#hear-voice').textContent", "Hear")
        assert page.evaluate(SOUNDS) == 0


def test_stop_ends_a_conversion(page, clips):
    page.route("**/v1/audio/conversions", lambda route: None)
    unfold(page, "Convert")
    with page.expect_request("**/v1/audio/conversions"):
        page.locator("#source").set_input_files(clips[0])
    expect(page.locator("#convert")).to_have_text("Converting…")
    with page.expect_event("requestfailed"):
        press(page, "Stop")
    expect(page.locator("#convert")).to_be_enabled()
    expect(page.locator("#error")).to_be_hidden()
