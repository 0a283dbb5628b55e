import pytest

from tests.documents.docxs import docx, paragraph, run
from tests.documents.reading import left_out, paragraphs, said, titles
from vllm_omni_chatterbox.documents.read import read_book

RAISED = '<w:vertAlign w:val="superscript"/>'
BOX = f"<w:txbxContent>{paragraph('In a box.')}</w:txbxContent>"


def item(text, name, depth=0):
    return paragraph(text, settings=f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{name}"/></w:numPr>')


def level(depth, style, label):
    settings = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{label}"/>'
    return f'<w:lvl w:ilvl="{depth}">{settings}</w:lvl>'


def math(tag, *parts):
    return (
        f"<m:{tag}>"
        + "".join(each if "<" in each else f"<m:r><m:t>{each}</m:t></m:r>" for each in parts)
        + f"</m:{tag}>"
    )


def test_headings_are_chapters_whatever_their_style_is_called():
    body = [("Rain", "Title"), ("Fog", "berschrift1"), ("A.",), ("Aside", "Heading2"), ("B.",), ("Sun", "Own"), ("C.",)]
    book = read_book(docx("".join(paragraph(*each) for each in body)))
    assert (book.title, titles(book)) == ("Rain", ["Fog", "Sun"])


def test_without_styles_lines_that_look_like_headings_are_chapters():
    assert titles(read_book(docx("".join(map(paragraph, ["Chapter 1", "A.", "Chapter 2", "B."]))))) == [
        "Chapter 1",
        "Chapter 2",
    ]


def test_tracked_changes_are_accepted():
    changed = f"<w:del><w:r><w:delText>never </w:delText></w:r></w:del><w:ins>{run('soon ')}</w:ins>"
    moved = f"<w:moveFrom>{run('home')}</w:moveFrom>{run('came ')}<w:moveTo>{run('home.')}</w:moveTo>"
    body = paragraph(run("They ") + changed, settings="<w:rPr><w:del/></w:rPr>") + paragraph(moved)
    book = read_book(docx(body))
    assert (paragraphs(book), left_out(book)) == (
        ["They soon came home."],
        [("comments", "never"), ("comments", "home")],
    )


def test_footnotes_are_listed_or_follow_their_paragraph():
    mark = f'<w:r><w:rPr>{RAISED}</w:rPr><w:footnoteReference w:id="7"/></w:r>'
    file = docx(
        paragraph(run("It is 5 m") + mark + run(" long.")) + paragraph("Next."),
        footnotes=f'<w:footnote w:id="7">{paragraph("Or six.")}</w:footnote>',
        header=paragraph("Draft"),
    )
    assert said(file) == ["It is 5 m long.", "Next."]
    assert left_out(read_book(file)) == [("notes", "1"), ("notes", "Or six."), ("running-heads", "Draft")]
    assert said(file, keep=["notes"]) == ["It is 5 m (1) long.", "Or six.", "Next."]


def test_lists_are_numbered_as_word_shows_them():
    shapes = f'<w:abstractNum w:abstractNumId="0">{level(0, "decimal", "%1.")}{level(1, "lowerLetter", "%1%2)")}'
    shapes += f'</w:abstractNum><w:abstractNum w:abstractNumId="1">{level(0, "bullet", "o")}</w:abstractNum>'
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    lists = [(1, 0, ""), (2, 1, ""), (3, 0, restart)]
    shapes += "".join(f'<w:num w:numId="{a}"><w:abstractNumId w:val="{b}"/>{c}</w:num>' for a, b, c in lists)
    body = item("A", 1) + item("B", 1, 1) + item("C", 2) + item("D", 1) + item("E", 1, 1) + item("F", 3) + item("G", 0)
    assert said(docx(body, numbering=shapes)) == ["1. A", "1a) B", "C", "2. D", "2a) E", "7. F", "G"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (paragraph(run("10") + run("1", RAISED) + run("2", RAISED)), ["10¹²"]),
        (paragraph(run("a ") + run("no ", "<w:vanish/>") + run("b", '<w:vanish w:val="0"/>')), ["a b"]),
        (paragraph("<w:r><w:instrText>PAGEREF x</w:instrText><w:t>a</w:t><w:tab/><w:t>b</w:t></w:r>"), ["a b"]),
        (paragraph('<w:r><w:t>5 </w:t><w:sym w:font="Symbol" w:char="F06D"/><w:t>m</w:t></w:r>'), ["5 μm"]),
        (paragraph("N", settings='<w:framePr w:dropCap="drop"/>') + paragraph("obody."), ["Nobody."]),
        (paragraph("Fog 3", "TOC1") + paragraph("Text."), ["Text."]),
        (f"<w:tbl><w:tr><w:tc>{paragraph('Tea')}</w:tc><w:tc>{paragraph('2')}</w:tc></w:tr></w:tbl>", ["Tea, 2"]),
        (
            paragraph(
                f"{run('One ')}<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>"
                f"</mc:AlternateContent></w:r>{run('line.')}"
            ),
            ["One line.", "In a box."],
        ),
        (
            paragraph(
                math(
                    "oMath",
                    math("f", math("num", "1"), math("den", "2")),
                    "+",
                    math("rad", math("deg"), math("e", "x")),
                )
            ),
            ["1⁄2 + √x"],
        ),
        (paragraph(math("oMath", math("sSup", math("e", math("d", math("e", "a+b"))), math("sup", "2")))), ["(a+b)²"]),
    ],
    ids=lambda value: "" if isinstance(value, str) else value[0],
)
def test_the_words_of_a_document(body, expected):
    assert said(docx(body)) == expected


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (docx("<w:p>"), "DOCX is damaged: word/document.xml"),
        (docx(paragraph("A."))[:-30], "DOCX is damaged: it is not a whole ZIP"),
        (docx("<w:altChunk/>"), "another format"),
        (docx(""), "no text"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "password"),
    ],
    ids=range(5),
)
def test_refusals_name_the_cause(file, cause):
    with pytest.raises(ValueError, match=cause):
        read_book(file, "a.docx")
