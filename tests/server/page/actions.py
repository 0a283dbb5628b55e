"""What a user does on the page, and replies to put in the server's place."""

import base64
import json

from playwright.sync_api import expect

from tests.support import RATE, SPEECH, tone
from vllm_omni_chatterbox.audio.decode import decode

PHONE = {"width": 340, "height": 640}
DONE = {"type": "speech.audio.done", "warnings": []}
SOUNDS = """contexts.filter(({ state }) => state !== "closed").length
    + [...document.querySelectorAll("audio")].filter(({ paused }) => !paused).length"""


def text_box(page):
    return page.get_by_label("Text to speak")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def unfold(page, title):
    page.locator("summary", has_text=title).click()


def speak(page, text):
    text_box(page).fill(text)
    press(page, "Speak")


def reload(page):
    page.reload()
    expect(page.locator("#model")).to_be_visible()


def answer_once(page, accept):
    """Returns a list, which gets the question."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept() if accept else dialog.dismiss()))
    return asked


def until(page, expression, value):
    """`wait_for_function` needs `eval`, which the page's policy forbids."""
    for _ in range(600):
        if (found := page.evaluate(expression)) == value:
            return
        page.wait_for_timeout(50)
    raise AssertionError(f"{expression} stayed {found}")


def downloaded(page, index=0):
    with page.expect_download() as download:
        page.locator("#takes .download").nth(index).click()
    return decode(download.value.path().read_bytes(), RATE)


def file_of(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def delta(seconds, *segments):
    audio = base64.b64encode((tone(seconds) * 32767).astype("<i2").tobytes()).decode()
    return {"type": "speech.audio.delta", "audio": audio, "segments": [{"text": t, "start": s} for t, s in segments]}


def reply_with(page, *events):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    page.route(f"**{SPEECH}", lambda route: route.fulfill(body=body, headers={"X-Seed": "7"}))


def load_model(page, **changes):
    model = {"id": "turbo", "name": "turbo", "controls": {}, "languages": {"en": "English"}, "tags": []} | changes
    page.route("**/v1/audio/models", lambda route: route.fulfill(json={"models": [model]}))
    reload(page)
