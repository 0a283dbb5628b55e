import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.text.test_live import PARTS
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.script import Pause, write_script
from vllm_omni_chatterbox.text.script_file import ScriptChapter, read_script_file, write_script_file

LEXICON = Lexicon({"SQL": "SQL Server", "ferry": "fairy"})
MORE = ["[voice:Mum ❤️]", "[/voice]", "[pause:0s]", "[pause:45s]", "\n\n\\# 1", "\n\n\\- so", "\\<b\\>", "a \\| b", "IV"]
TEXTS = st.lists(st.sampled_from([*PARTS, *MORE]), max_size=30).map(" ".join)
TITLES = st.sampled_from(["", "Fog", "A [b]: *c*", "7"])


def dry_run(chapters, facts, language="en", normalize=True):
    scripts = [
        ScriptChapter(number, title, write_script(text, language, normalize=normalize, lexicon=LEXICON, voices=True))
        for number, (title, text) in enumerate(chapters, 1)
    ]
    return "\n".join(write_script_file(scripts, facts=facts, marks_chapters=True, normalize=normalize))


@settings(max_examples=100, deadline=None)
@given(st.lists(st.tuples(TITLES, TEXTS), min_size=1, max_size=3), st.sampled_from(["en", "de"]), st.booleans())
def test_a_script_reads_back_as_itself(chapters, language, normalize):
    script = dry_run(chapters, {"title": "The [1st] Book", "author": None}, language, normalize)
    again = read_script_file(script)
    assert ([title for title, _ in again.chapters], again.facts) == (
        [t for t, _ in chapters],
        {"title": "The [1st] Book"},
    )
    assert dry_run(again.chapters, again.facts, language, normalize) == script


def test_a_script_as_people_edit_and_save_it():
    edited = "\ufeff[language: de]\r\n[voice:a]\r\n [Chapter 1: Fog] \r\nIt is $5.\r\n\r\n[chapter]\r\nGo [voice:b] on."
    script = read_script_file(edited)
    assert dry_run(script.chapters, script.facts).splitlines() == [
        *("[language: de]", "[chapter 1: Fog]", "[voice:a]", "It is five dollars."),
        *("[chapter 2: ]", "Go", "[pause:0.1s]", "[voice:b]", "on."),
    ]


def test_words_above_the_first_chapter_are_kept():
    assert read_script_file("Read by me.\n[chapter 1: A]\nB").chapters == [("Opening", "Read by me.\n"), ("A", "\nB")]


@pytest.mark.parametrize("text", ["See [chapter 3: Fog] there.", "[CHAPTER 3]\nIt was.", "[title: Only]"])
def test_other_text_is_no_script(text):
    assert read_script_file(text) is None


def test_as_one_request_its_own_lines_are_not_spoken():
    script = write_script(
        "[title: T]\n[chapter 1: A]\nOne.\n[chapter 2: B]\nTwo.\n[pause:1s]\n[chapter 3: C]\nEnd.", "en"
    )
    assert [line.seconds if isinstance(line, Pause) else line.spoken for line in script] == [
        "One.",
        2,
        "Two.",
        1,
        "End.",
    ]
