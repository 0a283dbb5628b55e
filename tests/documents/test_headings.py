import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.documents.headings import read_text

GUTENBERG = """The Project Gutenberg eBook of Rain

*** START OF THE PROJECT GUTENBERG EBOOK RAIN ***

Contents

 CHAPTER I. Fog
 CHAPTER II. Sun

CHAPTER I.
Fog

It began.

CHAPTER II.
Sun

It ended.

*** END OF THE PROJECT GUTENBERG EBOOK RAIN ***

The licence.
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("# Rain\n\n## *One*\nA.\n### Aside\nB.\n## Two\nC.", ["One", "Two"]),
        ("For Ada.\n\nOne\n===\nA.\n\nTwo\n===\nB.", ["Opening", "One", "Two"]),
        ("# One\nA.\n```\n# a comment\n```\n# Two\nB.", ["One", "Two"]),
        ("# Part 1\n## One\nA.\n# Part 2\n## Two\nB.", ["One", "Two"]),
        (
            "Prologue\n\nA.\n\nCHAPTER IV: Fog\n\nB.\n\nChapter Twenty-One\nC.",
            ["Prologue", "CHAPTER IV: Fog", "Chapter Twenty-One"],
        ),
        ("1. Kapitel\n\nA.\n\nKapitel 2\n\nB.", ["1. Kapitel", "Kapitel 2"]),
        ("第一章 雨\n下雨了。\n第二章 晴\n天晴了。", ["第一章 雨", "第二章 晴"]),
        ("Chapter 3 was the hardest.\n\nAs I said in\nChapter 4.\n\nPart of me knew.", [""]),
        ("<think>\n\n# Plan\nA.\n\n# More\n</think>Hello.", [""]),
    ],
)
def test_titles(text, titles, line_end):
    assert [chapter.title for chapter in read_text(text.replace("\n", line_end)).chapters] == titles


def test_a_lone_first_heading_is_the_title():
    assert read_text("# Rain\n\n## One\nA.\n## Two\nB.").title == "Rain"


def test_gutenbergs_notices_and_the_contents_are_left_out():
    chapters = [(chapter.title, " ".join(chapter.text.split())) for chapter in read_text(GUTENBERG).chapters]
    assert chapters == [
        ("CHAPTER I. Fog", "CHAPTER I. Fog It began."),
        ("CHAPTER II. Sun", "CHAPTER II. Sun It ended."),
    ]


@given(st.lists(st.sampled_from(["# A", "## B", "Chapter 1", "Words.", "===", "```", "[voice:x]", "\n", "\r", "\n\n"])))
def test_the_chapters_join_to_the_text(pieces):
    text = "".join(pieces)
    assert "".join(chapter.text for chapter in read_text(text).chapters) == text
