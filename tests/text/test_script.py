import textwrap
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.text.languages import LANGUAGES
from vllm_omni_chatterbox.text.script import Pause, Segment, write_script
from vllm_omni_chatterbox.text.spoken import spell_out

CLEAN = (
    "The café opened at dawn, and the “naïve” owner stood at the door for a long while.\n\n"
    "Nobody came in until the first ferry had left the north pier."
)


def spoken(text, language="en", **options):
    return " ".join(line.spoken for line in write_script(text, language, **options) if isinstance(line, Segment))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("7", "seven"),
        ("In 1987 and the 1990s", "In nineteen eighty-seven and the nineteen nineties"),
        ("$3.50, $1, £0.05", "three dollars and fifty cents, one dollar, five pence"),
        ("$2.5 million or $3k", "two point five million dollars or three thousand dollars"),
        ("at 9:05 or 10:00 or 7:00pm", "at nine oh five or ten o'clock or seven pm"),
        ("the 21st of 1,250", "the twenty-first of one thousand two hundred fifty"),
        ("-4 is 12.05% off", "minus four is twelve point zero five percent off"),
        ("call 555-0123", "call five five five, zero one two three"),
        ("v1.2.3 of mp3, agent 007", "v one point two point three of mp three, agent zero zero seven"),
        ("see https://www.example.com/a?b=1.", "see example dot com."),
    ],
)
def test_english_is_spelled_out(text, words):
    assert spell_out(text, "en") == words


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        (
            "de",
            "1987 waren es 1.200,5 %",
            "neunzehnhundertsiebenundachtzig waren es eintausendzweihundert Komma fünf Prozent",
        ),
        ("fr", "en 1987", "en mille neuf cent quatre-vingt-sept"),
        ("pl", "3,05", "trzy przecinek zero pięć"),
        ("zh", "1987年有25%", "一九八七年有百分之二十五"),
    ],
)
def test_numbers_are_spelled_in_the_requests_language(language, text, words):
    assert spell_out(text, language) == words


@given(st.text("0123456789٣５.,:-%$ stndh", max_size=40), st.sampled_from(sorted(LANGUAGES)))
def test_no_digit_is_left(text, language):
    assert not any(character.isdecimal() for character in spell_out(text, language))


def test_markup_is_not_read_out():
    reply = "## Plan 🎉\n\n**Call** [Ada](https://example.com/ada) in *1987*:\n\n- use `tea`\n- 2*3*4 <b>cups</b>\n"
    reply += "\n| a | b |\n|--|--|\n| c | d |\n"
    assert (
        spoken(reply) == "Plan Call Ada in nineteen eighty-seven: use tea. two times three times four cups. a, b. c, d"
    )
    assert spoken("**7**", normalize=False) == "**7**"


def test_plain_text_loses_nothing_to_markdown():
    assert spoken("    An indented start.\n\n[laugh]: a <name> here") == "An indented start. [laugh]: a <name> here"


@pytest.mark.parametrize(("tag", "seconds"), [("[pause:1.5s]", 1.5), ("[pause:500ms]", 0.5), ("[Pause]", 0.5)])
def test_pause_tags(tag, seconds):
    script = write_script(f"Ready. {tag} Go [laugh].", "en")
    assert script == [Segment("Ready.", "Ready."), Pause(seconds), Segment("Go [laugh].", "Go [laugh].")]


@pytest.mark.parametrize("text", ["a [pause:soon] b", "a [pause:61s]", "[pause:60s]" * 100])
def test_a_bad_pause_is_an_error(text):
    with pytest.raises(ValueError, match="pause"):
        write_script(text, "en")


@pytest.mark.parametrize("text", [".", '"', "🎉", "---", "\u200b"])
def test_nothing_unspeakable_goes_to_the_model(text):
    assert write_script(text, "en") == []


@given(st.text(max_size=300), st.sampled_from(["en", "de", "zh", "ar"]), st.booleans())
def test_any_text_makes_a_script(text, language, normalize):
    for line in write_script(text, language, normalize=normalize):
        assert isinstance(line, Pause) or any(map(str.isalnum, line.spoken))


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n".join(textwrap.fill(paragraph, 30) for paragraph in CLEAN.split("\n\n")),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN.replace(" the ", "\u00a0the\u2009\u200b").replace("ferry", "fer\u00adry\ufeff").replace("fi", "ﬁ"),
    ],
    ids=range(5),
)
def test_text_gives_the_same_speech_however_it_was_saved(saved, normalize):
    assert write_script(saved, "en", normalize=normalize) == write_script(CLEAN, "en")


def test_joiners_that_a_script_needs_are_kept():
    assert spoken("می\u200cخواهم a\u200db क्\u200dष") == "می\u200cخواهم ab क्\u200dष"
