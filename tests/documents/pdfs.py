"""Builds PDFs, in Courier, whose letters are all 0.6 of its size wide."""

import textwrap

HEIGHT = 800


def line(text, x=50, y=100, size=10, bold=False):
    """`y` counts from the top."""
    return f"BT /{'B' if bold else 'R'} {size} Tf {x} {HEIGHT - y} Td <{text.encode('cp1252').hex()}> Tj ET"


def column(text, x=50, y=100, width=70):
    """Lines of at most `width` letters. A line break in `text` begins an indented paragraph."""
    rows = [row for at, part in enumerate(text.split("\n")) for row in _wrapped(part, width, at)]
    return [line(row.lstrip(), x + 12 * row.startswith(" "), y + 12 * at) for at, row in enumerate(rows)]


def _wrapped(paragraph, width, is_indented):
    return textwrap.wrap(paragraph, width, initial_indent="  " * bool(is_indented))


def pdf(pages, outline=(), trailer=""):
    """Each page is a list of what is drawn on it. `outline` has each bookmark's title, page and height."""
    first_mark = 4 + 2 * len(pages)
    fonts = "".join(
        f"/{name} << /Type /Font /Subtype /Type1 /BaseFont /{font} /Encoding /WinAnsiEncoding >>"
        for name, font in (("R", "Courier"), ("B", "Courier-Bold"))
    )
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 3 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 600 {HEIGHT}] "
        f"/Resources << /Font << {fonts} >> >> >>",
        f"<< /First {first_mark} 0 R >>" if outline else "<< >>",
    ]
    for at, page in enumerate(pages):
        content = "\n".join(page)
        objects.append(f"<< /Type /Page /Parent 2 0 R /Contents {5 + 2 * at} 0 R >>")
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    for at, (title, page, y) in enumerate(outline, 1):
        following = f"/Next {first_mark + at} 0 R" if at < len(outline) else ""
        objects.append(f"<< /Title ({title}) /Dest [{4 + 2 * page} 0 R /XYZ 0 {HEIGHT - y} 0] {following} >>")
    body, table = ["%PDF-1.4\n"], ["0000000000 65535 f \n"]
    offset = len(body[0])
    for number, content in enumerate(objects, 1):
        table.append(f"{offset:010} 00000 n \n")
        body.append(f"{number} 0 obj\n{content}\nendobj\n")
        offset += len(body[-1])
    end = f"trailer\n<< /Size {len(table)} /Root 1 0 R {trailer} >>\nstartxref\n{offset}\n%%EOF"
    return "".join([*body, f"xref\n0 {len(table)}\n", *table, end]).encode()
