import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.documents.epubs import PAGES, epub
from vllm_omni_chatterbox.documents.archive import MOST_BYTES
from vllm_omni_chatterbox.documents.epub import read_epub
from vllm_omni_chatterbox.text.clean import paragraphs

ENCRYPTION = '<encryption><enc:EncryptedData><enc:CipherReference URI="OEBPS/{}"/></enc:EncryptedData></encryption>'
LINKS = "".join(f'<p><a href="{name}">{name}</a></p>' for name in PAGES)


def read(*arguments, **options):
    return read_epub(io.BytesIO(epub(*arguments, **options)), markdown=False)


def words(body):
    return [line for chapter in read({"one.xhtml": body}).chapters for line in chapter.text.split("\n\n")]


@pytest.mark.parametrize("version", [2, 3])
def test_the_spine_gives_the_order_and_the_contents_the_titles(version):
    book = read(version=version)
    assert (book.title, book.author, book.language) == ("Rain & Sun", "Zoë Writer", "en-GB")
    assert (book.cover.width, book.cover.height, book.cover.jpeg[:2]) == (60, 90, b"\xff\xd8")
    assert [(chapter.title, chapter.text) for chapter in book.chapters] == [
        ("First", "The Start\n\nIt began on a cold night."),
        ("Second", "The Middle\n\nThen the rain came down."),
        ("Third", "The End\n\nAt last the sun rose again."),
    ]


def test_chapters_begin_where_the_contents_point_and_run_over_pages():
    pages = {
        "a b.xhtml": '<p>For Ada.</p><h2 id="x">I</h2><h3 id="y">Fog</h3><p>One.</p><a name="z"/><p>Two.</p>',
        "c.xhtml": "<p>More of two.</p>",
        "d.xhtml": "<p>Three.</p>",
    }
    titles = {"a%20b.xhtml#x": "Chapter I", "a%20b.xhtml#y": "Fog", "a%20b.xhtml#z": "II", "d.xhtml#gone": "III"}
    assert [(chapter.title, chapter.text) for chapter in read(pages, titles).chapters] == [
        ("Rain & Sun", "For Ada."),
        ("Chapter I: Fog", "I\n\nFog\n\nOne."),
        ("II", "Two.\n\nMore of two."),
        ("III", "Three."),
    ]


def test_without_contents_each_page_is_a_chapter():
    assert [chapter.title for chapter in read(titles={}).chapters] == ["The Start", "The Middle", "The End"]


@pytest.mark.parametrize(
    "silent",
    [
        '<a epub:type="noteref" href="#n">1</a>',
        '<a href="notes.xhtml#n"><sup>a</sup></a>',
        '<sup><a href="#n">12</a></sup>',
        '<a href="#n">[3]</a>',
        '<a href="#n">3</a>',
        "<sup>4</sup>",
        "<sup>†</sup>",
        '<span epub:type="pagebreak">17</span>',
        '<span role="doc-pagebreak">17</span>',
        '<span class="pagenum">[Pg 17]</span>',
        '<span epub:type="footnote">A note.</span>',
        '<span style="display: none">no</span>',
        "<script>let a = 1 < 2;</script>",
        "<rt>reading</rt>",
        '<img alt="A ship at sea"/>',
    ],
)
def test_what_a_narrator_passes_over(silent):
    assert words(f"<p>The ship{silent} sailed.</p>") == ["The ship sailed."]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<p><span class="drop">T</span>he <i>sea</i>, <b>w</b>ide.</p>', ["The sea, wide."]),
        ('<p><img alt="T"/>he end&nbsp;&mdash; so.</p>', ["The end — so."]),
        ("<p>3 m<sup>2</sup>, 10<sup>6</sup>, 1<sup>st</sup></p>", ["3 m², 10⁶, 1st"]),
        ('<p>See chapter <a href="two.xhtml">2</a>.</p>', ["See chapter 2."]),
        ("<p>One<br/>two<br/><br/>Three<p>Four", ["One two", "Three", "Four"]),
        ("<table><tr><td>Tea</td><td>2</td></tr></table>", ["Tea, 2"]),
        ("<div>" * 5000 + "Deep.", ["Deep."]),
        (f"<h2>Contents</h2>{LINKS}<p>A motto.</p>", ["A motto."]),
        ("<h2>CONTENTS</h2><p>I. Fog</p><p>II. Rain</p><h2>Fog</h2>", ["Fog"]),
        (f"<p>By me.</p>{LINKS}", ["By me."]),
        ("<p>Title: X</p><p>*** START OF THE PROJECT GUTENBERG EBOOK X ***</p><p>Story.</p>", ["Story."]),
        ("<p>Story.</p><p>*** END OF THIS PROJECT GUTENBERG EBOOK X ***</p><p>Licence.</p>", ["Story."]),
        ('<div class="pg-boilerplate">Hi</div><p>Story.</p><div id="pg-footer"/><p>back</p>', ["Story."]),
    ],
    ids=lambda value: "" if isinstance(value, str) else value[0],
)
def test_the_words_of_a_page(body, expected):
    assert words(body) == expected


def test_a_books_words_are_not_taken_for_markup():
    (chapter,) = read_epub(io.BytesIO(epub({"one.xhtml": "<p>Write &lt;think&gt; or a|b &amp;amp; go.</p>"}))).chapters
    assert paragraphs(chapter.text, normalize=True) == "Write <think> or a|b &amp; go."


def test_obfuscated_fonts_and_a_broken_cover_do_not_stop_a_book():
    book = read(changed={"META-INF/encryption.xml": ENCRYPTION.format("font.otf"), "OEBPS/cover.png": "no picture"})
    assert (len(book.chapters), book.cover) == (3, None)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"META-INF/encryption.xml": ENCRYPTION.format("text/two.xhtml")}, "DRM"),
        ({"META-INF/rights.xml": "<rights/>", "OEBPS/text/one.xhtml": bytes(range(256))}, "DRM"),
        ({"META-INF/container.xml": None}, "damaged: META-INF/container.xml is missing"),
        ({"OEBPS/text/two.xhtml": None}, "damaged: OEBPS/text/two.xhtml is missing"),
        ({"OEBPS/content.opf": "<package><metad"}, "damaged: .* lists no pages"),
        ({f"OEBPS/text/{name}": "<img/>" for name in PAGES}, "no text"),
    ],
)
def test_refusals_name_the_cause(changed, cause):
    with pytest.raises(ValueError, match=cause):
        read(changed=changed)


def test_the_limit_holds_for_the_pages_together():
    with pytest.raises(ValueError, match="limit of 64 MB"):
        read(changed={f"OEBPS/text/{name}": b"\xff" * (MOST_BYTES // 3 + 1) for name in PAGES})


@given(st.integers(0, 10**6), st.booleans())
def test_damage_anywhere_is_refused_or_costs_no_word(place, is_cut):
    whole = epub()
    at = place % len(whole)
    try:
        book = read_epub(io.BytesIO(whole[:at] + (b"" if is_cut else bytes([whole[at] ^ 0x55]) + whole[at + 1 :])))
    except ValueError as error:
        assert "damaged" in str(error) or "DRM" in str(error) or "limit" in str(error)
    else:
        assert [chapter.text for chapter in book.chapters] == [
            each.text for each in read_epub(io.BytesIO(whole)).chapters
        ]
