from playwright.sync_api import expect

from tests.server.page.actions import (
    DONE,
    delta,
    load_model,
    press,
    reload,
    replay,
    reply_with,
    speak,
    text_box,
    timings,
    unfold,
)
from tests.support import SPEECH


def test_the_preview_follows_the_text_and_the_pronunciations(page, new_tab):
    lines = page.locator("#reading li")
    text_box(page).fill("Nguyen paid $5 today. That is a fair price for it. [pause:2s] Bye.")
    press(page, "Preview text")
    expect(lines).to_have_text(["Nguyen paid five dollars today.", "That is a fair price for it.", "pause 2 s", "Bye."])

    unfold(other := new_tab(), "Pronunciations")
    other.get_by_label("Written").fill("Nguyen")
    other.get_by_label("Said as").first.fill("Win")
    expect(lines.first).to_have_text("Win paid five dollars today.")
    text_box(page).fill("Hi [pause:99s]")
    expect(page.locator("#reading-warnings")).to_have_text("[pause:99s] is longer than 60 s.")
    expect(lines).to_have_count(0)


def test_pronunciations_are_kept_and_sent(page):
    unfold(page, "Pronunciations")
    for row, (written, said) in enumerate([("SQL ", "sequel"), ("gone", "away"), ("half", "")]):
        page.get_by_label("Written").nth(row).fill(written)
        page.get_by_label("Said as").nth(row).fill(said)
    page.get_by_label("Remove this pronunciation").nth(1).click()
    reload(page)
    reply_with(page, delta(0.1), DONE)
    with page.expect_request(f"**{SPEECH}") as request:
        speak(page, "SQL")
    assert request.value.post_data_json["pronunciations"] == {"SQL": "sequel"}

    page.get_by_label("Said as").first.fill("ess queue ell")
    press(page, "Use these settings")
    expect(page.locator(".outcome")).to_contain_text("pronunciations have changed")


def test_the_spoken_word_is_lit_live_and_in_a_kept_take(page):
    first, second = timings(("Pay", 0), ("$5.", 10)), timings(("No,", 19.999), ("no,", 30), ("no,", 40))
    audio = delta(50, ("Pay $5.", 0), ("No, no, no, sir.", 20))
    load_model(page, word_timestamps=True)
    reply_with(page, audio, first, DONE | {"words": first["words"] + second["words"]})
    with page.expect_request(f"**{SPEECH}") as request:
        speak(page, "Pay $5. No, no, no, sir.")
    assert request.value.post_data_json["word_timestamps"] is True
    expect(page.locator("#transcript mark")).to_have_text("Pay")
    expect(page.locator("#takes li")).to_have_count(1)

    reload(page)
    for at, lit in (
        (10, "Pay <mark>$5.</mark>"),
        (40, "No, no, <mark>no,</mark> sir."),
        (20, "<mark>No,</mark> no, no, sir."),
    ):
        replay(page, at)
        expect(page.locator("#takes [aria-current]")).to_have_js_property("innerHTML", lit)
