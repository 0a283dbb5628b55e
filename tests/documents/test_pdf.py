from itertools import chain, zip_longest

import pytest

from tests.documents.pdfs import column, line, pdf
from tests.documents.reading import left_out, paragraphs, said, titles
from vllm_omni_chatterbox.documents.pdf.document import MOST_PAGES
from vllm_omni_chatterbox.documents.pdf.right_to_left import Box, reading_order
from vllm_omni_chatterbox.documents.read import read_book

FOG = "The fog came in before noon that day, and the boats stayed at the quay while the men mended their nets."
RAIN = "Then the rain came down on the roofs of the town, and nobody went out of doors until it was dark."
SUN = "At last the sun rose again over the water, and all the gulls began to cry above the masts of the boats."
PICTURE = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
LOCK = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'0' * 64}> /U <{'0' * 64}> >> /ID [<00> <00>]"


def test_a_paragraph_runs_over_pages_past_heads_numbers_and_footnotes():
    first = [line("It was 40", y=70), line("1", x=104, y=66, size=6), line("1 In June.", y=700, size=8)]
    pages = [[*first, *column(f"{FOG} Then the rain came down on the roofs")], column(RAIN[37:]), column(SUN)]
    for number, (page, head) in enumerate(zip(pages, ["Fog", "Rain", "Sun"], strict=True), 11):
        page += [line(f"{head}, {number}", y=40), line(f"- {number} -", x=280, y=760)]
    book = read_book(pdf(pages), markdown=False)
    assert paragraphs(book) == ["It was 40", f"{FOG} {RAIN}", SUN]
    assert left_out(book)[:4] == [
        ("notes", "1"),
        ("notes", "1 In June."),
        ("running-heads", "Fog, 11"),
        ("page-numbers", "- 11 -"),
    ]


@pytest.mark.parametrize("drawn", ["in order", "right first", "row by row"])
def test_two_columns_are_read_in_order_however_they_were_drawn(drawn):
    left = column(f"{FOG}\nThen the rain came down on the roofs of the town, and nobody went", width=36)
    right = column(f"out of doors until it was dark.\n{SUN}", x=300, width=36)
    rows = [each for each in chain(*zip_longest(left, right)) if each]
    body = {"in order": left + right, "right first": right + left, "row by row": rows}[drawn]
    page = [*column(SUN, y=300), *body, line("Weather on the northern coast", x=120, y=60, size=18)]
    assert said(pdf([page])) == ["Weather on the northern coast", FOG, RAIN, SUN, SUN]


def test_a_table_is_read_row_by_row():
    rows = [("Tea", "2"), ("Rope", "40"), ("Salt", "7")]
    page = [line(cell, x, 100 + 12 * at) for at, row in enumerate(rows) for cell, x in zip(row, (50, 300), strict=True)]
    assert said(pdf([page])) == ["Tea, 2\nRope, 40\nSalt, 7"]


def test_the_documents_own_words_show_whether_a_hyphen_stays():
    lines = [
        "The north-west wind blew through the harbour and over the north-",
        "west wall, and it did not stop until every boat in the whole har-",
        "bour had lost its mast, or so the people of the town still remem-",
        "ber it.",
    ]
    (text,) = said(pdf([[line(each, y=100 + 12 * at) for at, each in enumerate(lines)]]))
    assert text == (
        "The north-west wind blew through the harbour and over the north-west wall, and it did not stop until every "
        "boat in the whole harbour had lost its mast, or so the people of the town still remember it."
    )


def test_the_ligatures_and_loose_accents_of_tex():
    assert said(pdf([[line("We de\x0cne the o\x0ece of G¨odel.")]])) == ["We define the office of Gödel."]


def test_raised_text_a_drop_cap_and_verse():
    power = [line("It is 10", y=200), line("6", x=98, y=196, size=6), line("times.", x=108, y=200)]
    verse = [line("The lamp is lit", y=300), line("the door is shut", y=312)]
    page = [*column(FOG[1:], x=70), *power, *verse, line("T", y=112, size=30)]
    assert said(pdf([page])) == [FOG, "It is 10⁶ times.", "The lamp is lit\nthe door is shut"]


@pytest.mark.parametrize(("size", "bold"), [(16, False), (10, True), (10, False)])
def test_without_an_outline_headings_begin_chapters(size, bold):
    pages = [
        [line(f"Chapter {at}", y=60, size=size, bold=bold), *column(text)]
        for at, text in enumerate([FOG, RAIN, SUN], 1)
    ]
    assert titles(read_book(pdf(pages))) == ["Chapter 1", "Chapter 2", "Chapter 3"]
    assert len(read_book(pdf(pages, [("Title", 0, 40), ("Author", 0, 40)])).chapters) == 3


def test_a_title_on_two_lines_is_one_title():
    title = [line("Weather:", y=30, size=20), line("A Diary", y=70, size=20)]
    book = read_book(
        pdf([[*title, line("Fog", y=120, size=14), *column(FOG, y=150)], [line("Sun", size=14), *column(SUN, y=150)]])
    )
    assert (book.title, titles(book)) == ("Weather: A Diary", ["Fog", "Sun"])


def test_the_outline_wins_and_may_point_into_a_page():
    pages = [[line("Large", y=60, size=16), *column(FOG), *column(RAIN, y=300)], column(SUN)]
    book = read_book(pdf(pages, [("One", 0, 40), ("Two", 0, 285), ("Three", 1, 0)]), markdown=False)
    assert [(each.title, each.text) for each in book.chapters] == [
        ("One", f"Large\n\n{FOG}"),
        ("Two", RAIN),
        ("Three", SUN),
    ]


def test_a_scanned_page_among_others_is_listed():
    assert left_out(read_book(pdf([column(FOG), [PICTURE]]))) == [("pictures", "page 2, which has no text")]


def test_arabic_is_ordered_by_where_it_stands():
    boxes = {"ا": (0, 9), "ل": (0, 9), "َ": (10, 14), "ك": (9, 15), "1": (-20, -15), "2": (-15, -10)}
    characters = "".join(boxes)
    ordered = reading_order(characters, lambda at: Box(*boxes[characters[at]], 0, 10))
    assert "".join(character for _, character in ordered) == "كَلا 12 "


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (pdf([[PICTURE]]), "no text layer"),
        (pdf([[PICTURE, line("Scanned with an app", y=780)]] * 3), "no text layer"),
        (pdf([[line("º¼·a¸ ´³¹É ¾T·")]]), "which letters they draw"),
        (pdf([column(FOG)], trailer=LOCK), "locked with a password"),
        (pdf([column(FOG)])[:200], "damaged"),
        (pdf([[]] * (MOST_PAGES + 1)), "limit is 5,000"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(file, cause):
    with pytest.raises(ValueError, match=cause):
        read_book(file)
