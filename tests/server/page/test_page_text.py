from playwright.sync_api import expect

from tests.server.page.actions import (
    DONE,
    PHONE,
    delta,
    file_of,
    give_key,
    load_model,
    press,
    reload,
    reply_with,
    speak,
    text_box,
    unfold,
)
from tests.support import KEY, SPEECH


def test_a_first_visit_asks_for_the_key_and_shows_one_box(page):
    page.evaluate("sessionStorage.clear()")
    page.reload()
    give_key(page, "wrong")
    expect(page.locator("#key-error")).to_be_visible()
    give_key(page, KEY)
    expect(page.locator("#model")).to_be_visible()
    expect(page.locator("textarea:visible, input:visible")).to_have_count(1)
    expect(page.locator("button:visible:not(.quiet, .chips *)")).to_have_text(["Speak"])


def test_each_tab_keeps_its_own_text_and_settings(page, new_tab):
    text_box(page).fill("First tab")
    unfold(page, "Controls")
    page.get_by_role("slider", name="Speed").fill("1.25")
    page.get_by_label("Seed").fill("42")
    expect(text_box(other := new_tab())).to_have_value("First tab")
    text_box(other).fill("Second tab")
    reload(page)
    expect(text_box(page)).to_have_value("First tab")
    expect(page.get_by_role("slider", name="Speed")).to_have_value("1.25")
    expect(page.get_by_label("Seed")).to_have_value("42")


def test_without_storage_the_page_works_and_says_so(new_tab):
    page = new_tab("Storage.prototype.setItem = indexedDB.open = () => { throw new DOMException('full') }")
    reply_with(page, delta(0.1), DONE)
    speak(page, "Hello.")
    expect(page.locator("#takes .said")).to_have_text("Hello.")
    expect(page.locator("#forgetful")).to_be_visible()


def test_errors_and_warnings_are_in_the_pages_words(page):
    for text, message in (
        (" ", "Type some text first."),
        ("a [pause:99s] b", "[pause:99s] is longer than 60 s."),
        ("a" * 100_001, "The text may have up to 100,000 characters."),
    ):
        speak(page, text)
        expect(page.locator("#error")).to_have_text(message)
    for refuse, message in (
        (lambda route: route.fulfill(status=429, body="<html>"), "The server is busy. Try again in a moment."),
        (lambda route: route.abort(), "The server cannot be reached."),
    ):
        page.route(f"**{SPEECH}", refuse)
        speak(page, "Hello.")
        expect(page.locator("#error")).to_have_text(message)
    reply_with(page, delta(0.1), DONE | {"warnings": ["cfg_weight has no effect on the <b> model"]})
    press(page, "Speak")
    expect(page.locator("#takes .warnings")).to_have_text("Guidance has no effect on the <b> model.")


def test_an_error_goes_when_its_field_is_changed(page):
    speak(page, "a [pause:99s] b")
    expect(page.locator("#error")).to_be_visible()
    text_box(page).fill("a [pause:9s] b")
    expect(page.locator("#error")).to_be_hidden()

    unfold(page, "Controls")
    for correct in lambda: page.get_by_label("Seed").fill("12"), lambda: press(page, "Reset all"):
        page.get_by_label("Seed").fill("twelve")
        press(page, "Speak")
        text_box(page).fill("Another field")
        expect(page.locator("#error")).to_contain_text("The seed must be a whole number")
        correct()
        expect(page.locator("#error")).to_be_hidden()


def test_only_the_models_own_controls_and_tags_are_shown(page):
    unfold(page, "Controls")
    expect(page.get_by_role("slider", name="Exaggeration")).to_have_value("0.5")
    expect(page.locator("#language")).to_be_hidden()
    load_model(page, controls={"top_k": 1000}, languages={"en": "English", "de": "German"}, tags=["[laugh]"])
    expect(page.locator("#controls span")).to_have_text(["Speed", "Top-k"])
    expect(page.locator("#language")).to_be_visible()
    text_box(page).fill("Ha")
    text_box(page).select_text()
    press(page, "[laugh]")
    expect(text_box(page)).to_have_value("Ha [laugh] ")


def test_on_a_phone_a_take_an_error_and_stop_come_into_view(page):
    page.set_viewport_size(PHONE)
    for title in ("Controls", "Convert"):
        unfold(page, title)
    reply_with(page, delta(20), DONE)
    speak(page, "Hello" * 40)
    for part in ("#takes li", "#stop"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#speak")).not_to_be_in_viewport()
    page.locator("#source").set_input_files(file_of("a.wav", b"words"))
    expect(page.locator("#error")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
