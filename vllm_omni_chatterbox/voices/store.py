"""Saved voices: a folder of `.voice` files, and of plain clips that someone dropped into it.

A `.voice` file is a ZIP archive of `voice.json` and `audio`, the clip as it was given. Nothing in it
depends on a model. docs/voices.md describes the format.
"""

import fcntl
import json
import logging
import os
import time
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import regex

from vllm_omni_chatterbox.audio.decode import MAX_CLIP_BYTES
from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.text.languages import language_code
from vllm_omni_chatterbox.voices.reference import decode_reference

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SUFFIX = ".voice"
CLIP_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".mp4", ".aac", ".ogg", ".opus", ".webm", ".aiff", ".aif", ".wma")
BUILT_IN_NAME = "default"
FOLDER_VARIABLE = "CHATTERBOX_VOICES_DIR"
LONGEST_NAME = 60  # at four bytes a character, it still fits a file's name
# What a file's name cannot hold on some system, what would end a [voice:NAME] tag, and what cannot be seen.
_NOT_IN_A_NAME = regex.compile(r"""[/\\:*?"<>|\[\]]|(?!\w)\p{C}""")
_PLAIN_MARKS = str.maketrans("‘’ʼ´`‐‑–—", "'''''----")

StrPath = str | os.PathLike[str]


class NameTaken(InvalidRequest):
    """A voice of that name exists, and was not to be replaced."""


@dataclass(frozen=True)
class SavedVoice:
    name: str
    language: str | None
    created_at: int
    path: Path

    def read_audio(self) -> bytes:
        """The clip as it was given."""
        with _reading(self.path):
            if self.path.suffix != SUFFIX:
                return self.path.read_bytes()
            return _read_member(self.path, "audio")


@dataclass(frozen=True)
class NewVoice:
    """Checked, which takes a while, and not yet written."""

    name: str
    audio: bytes
    language: str | None
    consent: str | None

    @classmethod
    def check(cls, name: str, audio: StrPath | bytes, language: str | None, consent: str | None) -> "NewVoice":
        with blame("name"):
            name = _checked_name(name)
        with blame("language"):
            language = language_code(language) if language else None
        with blame("audio_sample"):
            data = audio if isinstance(audio, bytes) else read_clip(Path(audio))
            decode_reference(data)
        return cls(name, data, language, consent)


class VoiceStore:
    """Every call reads the folder afresh, so several processes can share one."""

    def __init__(self, folder: StrPath | None = None) -> None:
        data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        chosen = folder or os.environ.get(FOLDER_VARIABLE) or data_home / "vllm-omni-chatterbox/voices"
        self.folder = Path(chosen).expanduser().absolute()

    def add(
        self,
        name: str,
        audio: StrPath | bytes,
        *,
        language: str | None = None,
        consent: str | None = None,
        overwrite: bool = True,
    ) -> SavedVoice:
        """Save a voice, in place of any of that name unless `overwrite` is false. A failure leaves the old one."""
        return self.write(NewVoice.check(name, audio, language, consent), overwrite)

    def write(self, voice: NewVoice, overwrite: bool) -> SavedVoice:
        """The second half of `add`, for a caller that may still withdraw after the first."""
        facts = {"language": voice.language, "created_at": int(time.time()), "consent": voice.consent}
        self.folder.mkdir(parents=True, exist_ok=True)
        with _locked(self.folder):
            files = self._files(voice.name)
            if files and not overwrite:
                raise NameTaken("name", f"there is already a voice named {files[0].stem!r}")
            path = next((path for path in files if path.suffix == SUFFIX), self.folder / (voice.name + SUFFIX))
            with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
                archive.writestr("voice.json", json.dumps({"version": FORMAT_VERSION, **facts}))
                archive.writestr("audio", voice.audio)
            return _describe(path)

    def get(self, name: str) -> SavedVoice | None:
        """Letter case, a file suffix and the shape of an apostrophe or a dash make no difference."""
        return next(map(_describe, self._files(name)), None)

    def delete(self, name: str) -> None:
        if not (files := self._files(name)):
            raise InvalidRequest("voice", f"there is no saved voice named {name!r}")
        for path in files:
            path.unlink(missing_ok=True)

    def _files(self, name: str) -> list[Path]:
        """The closest spelling wins, since a folder may hold both `O'Hara` and `O’Hara`."""
        files = self._all_files()
        for key in (_key, _loose_key):
            for wanted in (key(name), key(_without_suffix(name.strip()))):
                if found := [path for path in files if key(path.stem) == wanted]:
                    return found
        return []

    def _all_files(self) -> list[Path]:
        """Saved voices come first, so that they win over a dropped clip of the same name."""
        entries = self.folder.iterdir() if self.folder.is_dir() else []
        files = [
            path
            for path in entries
            if path.suffix.lower() in (SUFFIX, *CLIP_SUFFIXES)
            and not path.name.startswith(".")
            and os.path.isfile(path)
        ]
        return sorted(files, key=lambda path: (path.suffix != SUFFIX, path.name))

    def list(self) -> list[SavedVoice]:
        voices: dict[str, SavedVoice] = {}
        for path in self._all_files():
            try:
                voices.setdefault(_key(path.stem), _describe(path))
            except InvalidRequest as error:
                logger.warning("%s", error.problem)
        return [voices[key] for key in sorted(voices)]


def read_clip(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One writer at a time. Creating the file exclusively would not do: `Ada` and `ada` are two files and one name."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _describe(path: Path) -> SavedVoice:
    name = unicodedata.normalize("NFC", path.stem)
    with _reading(path):
        name.encode()  # a file's name may be in another encoding
        if path.suffix != SUFFIX:
            return SavedVoice(name, None, int(path.stat().st_mtime), path)
        facts = json.loads(_read_member(path, "voice.json"))
        if (version := int(facts["version"])) <= FORMAT_VERSION:
            language = language_code(facts["language"]) if facts["language"] else None
            return SavedVoice(name, language, int(facts["created_at"]), path)
    raise InvalidRequest("voice", f"{path.name} has format version {version}; upgrade this package to use it")


def _read_member(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        return member.read(MAX_CLIP_BYTES + 1)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, its decompressors and json have a dozen kinds for damage
        name = path.name.encode(errors="replace").decode()
        raise InvalidRequest("voice", f"{name} cannot be read ({type(error).__name__}); add the voice again") from error


def _checked_name(name: str) -> str:
    name = _without_suffix(unicodedata.normalize("NFC", name.strip())).strip()
    if not regex.match(r"\w", name):
        raise ValueError("a name must begin with a letter or a digit")
    if len(name) > LONGEST_NAME:
        raise ValueError(f"a name may have at most {LONGEST_NAME} characters")
    if found := _NOT_IN_A_NAME.search(name):
        raise ValueError(f"a name cannot contain {found[0]!r}")
    if name.casefold() == BUILT_IN_NAME:
        raise ValueError(f"{BUILT_IN_NAME!r} is the model's built-in voice; choose another name")
    return name


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _loose_key(name: str) -> str:
    """A phone's keyboard curls what a desktop's leaves straight."""
    return " ".join(_key(name).translate(_PLAIN_MARKS).split())


def _without_suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in (SUFFIX, *CLIP_SUFFIXES) else name
