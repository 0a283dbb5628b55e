"""Builds EPUBs."""

import io
import zipfile

from PIL import Image

CONTAINER = '<container><rootfiles><rootfile full-path="OEBPS/content.opf"/></rootfiles></container>'
PAGES = {
    "one.xhtml": "<h1>The Start</h1><p>It began on a cold night.</p>",
    "two.xhtml": "<h1>The Middle</h1><p>Then the rain came down.</p>",
    "three.xhtml": "<h1>The End</h1><p>At last the sun rose again.</p>",
}
TITLES = {"one.xhtml": "First", "two.xhtml": "Second", "three.xhtml": "Third"}


def picture(format="PNG"):
    Image.new("RGB", (60, 90), "red").save(file := io.BytesIO(), format)
    return file.getvalue()


def epub(pages=PAGES, titles=TITLES, *, version=3, language="en-GB", guide="", changed=None):
    """`changed` adds files to the archive, or with None takes them out."""
    items = [f'<item id="p{at}" href="text/{name.replace(" ", "%20")}"/>' for at, name in enumerate(pages)][::-1]
    if version == 3:
        links = "".join(f'<li><a href="text/{link}">{title}</a></li>' for link, title in titles.items())
        pagination = '<nav epub:type="page-list"><a href="text/one.xhtml">1</a></nav>'
        contents = {
            "OEBPS/nav.xhtml": f'<html><body>{pagination}<nav epub:type="toc"><ol>{links}</ol></nav></body></html>'
        }
        items += ['<item id="nav" href="nav.xhtml" properties="nav"/>']
        items += ['<item id="art" href="cover.png" properties="cover-image"/>']
    else:
        point = '<navPoint><navLabel><text>{1}</text></navLabel><content src="text/{0}"/>'
        nested = "".join(point.format(*entry) for entry in titles.items()) + "</navPoint>" * len(titles)
        contents = {"OEBPS/toc.ncx": f"<ncx><navMap>{nested}</navMap></ncx>"}
        items += ['<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>']
        items += ['<item id="art" href="cover.png"/>']
    package = f"""<?xml version="1.0"?><package version="{version}.0"><metadata>
        <dc:title>Rain &amp; Sun</dc:title><dc:creator>Zoë Writer</dc:creator><dc:language>{language}</dc:language>
        <dc:creator opf:role="ill">A. Painter</dc:creator>{'<meta name="cover" content="art"/>' * (version == 2)}
        </metadata><manifest>{"".join(items)}</manifest>
        <spine>{"".join(f'<itemref idref="p{at}"/>' for at in range(len(pages)))}</spine>{guide}</package>"""
    page = "<html><head><title>Page</title><style>p {{ color: red }}</style></head><body>{}</body></html>"
    files = {
        "META-INF/container.xml": CONTAINER,
        "OEBPS/content.opf": package,
        "OEBPS/cover.png": picture(),
        **contents,
    }
    files |= {f"OEBPS/text/{name}": page.format(pages[name]) for name in sorted(pages)} | (changed or {})
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
        for name, data in files.items():
            if data is not None:
                archive.writestr(name, data)
    return file.getvalue()
