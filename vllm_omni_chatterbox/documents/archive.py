"""The ZIP archive of an EPUB, read within limits. Nothing is unpacked to disk."""

import posixpath
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from vllm_omni_chatterbox.documents.markup import parse
from vllm_omni_chatterbox.text.files import decode_text

MOST_BYTES = 64 * 2**20  # of pages, contents and cover; other pictures and fonts are never unpacked
_ENCRYPTED = 0x1
LOCKED = "it is locked with DRM, so its text cannot be read; use a copy without DRM"


class Archive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._bytes_left = archive, MOST_BYTES
        self._exact = {entry.filename: entry for entry in archive.infolist()}
        self._loose = {_loosely(name): entry for name, entry in self._exact.items()}

    def __contains__(self, name: str) -> bool:
        return _loosely(name) in self._loose

    def check(self, names: Iterable[str]) -> None:
        """Refuses, before any of them is unpacked, files that are missing, locked or too large together."""
        entries = [self._entry(name) for name in names]
        if any(entry.flag_bits & _ENCRYPTED for entry in entries):
            raise ValueError(LOCKED)
        if sum(entry.file_size for entry in entries) > self._bytes_left:
            raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES // 2**20} MB")

    def read(self, name: str) -> bytes:
        self.check([name])
        entry = self._entry(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(f"{name} is compressed in a way that EPUB does not allow")
        self._bytes_left -= entry.file_size
        try:
            with self._archive.open(entry) as file:
                return file.read(entry.file_size + 1)  # a size that lies fails the checksum, with little unpacked
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError) as error:
            raise damaged(f"{name} cannot be unpacked") from error

    def tree(self, name: str) -> Element:
        data = self.read(name)
        try:
            return parse(decode_text(data))
        except (ValueError, AssertionError) as error:  # html.parser asserts on a broken declaration
            raise damaged(f"{name} is not readable text") from error

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self:
            raise damaged(f"{name} is missing")
        return self._exact.get(name) or self._loose[_loosely(name)]


def resolve(document: str, link: str) -> tuple[str, str]:
    """The file that a link in `document` leads to, and the id in it."""
    path, _, anchor = link.partition("#")
    target = posixpath.join(posixpath.dirname(document), unquote(path)) if path else document
    return posixpath.normpath(target).lstrip("/"), unquote(anchor)


def damaged(cause: str) -> ValueError:
    return ValueError(f"the EPUB is damaged: {cause}")


def _loosely(name: str) -> str:
    """Books made on Windows or a Mac often differ from their own links in these ways."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()
