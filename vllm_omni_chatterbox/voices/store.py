"""Saved voices: a folder of `.voice` files, and of plain clips that someone dropped into it.

A `.voice` file is a ZIP archive of `voice.json` and `audio`, the clip as it was given. Nothing in it
depends on a model. docs/voices.md describes the format.
"""

import json
import logging
import os
import time
import unicodedata
import zipfile
from dataclasses import dataclass
from pathlib import Path

import regex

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
_NAME = regex.compile(r"\w(?:[\w .'-]{0,58}\w)?")

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class SavedVoice:
    name: str
    language: str | None
    created_at: int
    path: Path

    def read_audio(self) -> bytes:
        """The clip as it was given."""
        try:
            if self.path.suffix != SUFFIX:
                return self.path.read_bytes()
            with zipfile.ZipFile(self.path) as archive:
                return archive.read("audio")
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise _damaged(self.path, error) from error


class VoiceStore:
    """Every call reads the folder afresh, so several processes can share one."""

    def __init__(self, folder: StrPath | None = None) -> None:
        data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        chosen = folder or os.environ.get(FOLDER_VARIABLE) or data_home / "vllm-omni-chatterbox/voices"
        self.folder = Path(chosen).expanduser().absolute()

    def add(
        self, name: str, audio: StrPath | bytes, *, language: str | None = None, consent: str | None = None
    ) -> SavedVoice:
        """Save a voice, in place of any of that name. A bad clip leaves the old one as it was."""
        name = _without_suffix(unicodedata.normalize("NFC", name.strip()))
        if not _NAME.fullmatch(name):
            raise InvalidRequest("name", "use up to 60 letters and digits, with spaces, . _ - or ' between them")
        if name.casefold() == BUILT_IN_NAME:
            raise InvalidRequest("name", f"{BUILT_IN_NAME!r} is the model's built-in voice; choose another name")
        with blame("language"):
            language = language_code(language) if language else None
        with blame("audio_sample"):
            data = audio if isinstance(audio, bytes) else read_clip(Path(audio))
            decode_reference(data)

        self.folder.mkdir(parents=True, exist_ok=True)
        path = next((path for path in self._files(name) if path.suffix == SUFFIX), self.folder / (name + SUFFIX))
        facts = {"version": FORMAT_VERSION, "language": language, "created_at": int(time.time()), "consent": consent}
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("voice.json", json.dumps(facts))
            archive.writestr("audio", data)
        return _describe(path)

    def get(self, name: str) -> SavedVoice | None:
        """Letter case and a file suffix make no difference."""
        return next(map(_describe, self._files(name)), None)

    def delete(self, name: str) -> None:
        if not (files := self._files(name)):
            raise InvalidRequest("voice", f"there is no saved voice named {name!r}")
        for path in files:
            path.unlink(missing_ok=True)

    def _files(self, name: str | None = None) -> list[Path]:
        """Saved voices come first, so that they win over a dropped clip of the same name."""
        wanted = None if name is None else {_key(name), _key(_without_suffix(name))}
        files = [
            path
            for path in (self.folder.iterdir() if self.folder.is_dir() else [])
            if (wanted is None or _key(path.stem) in wanted)
            and path.suffix.lower() in (SUFFIX, *CLIP_SUFFIXES)
            and not path.name.startswith(".")
            and path.is_file()
        ]
        return sorted(files, key=lambda path: (path.suffix != SUFFIX, path.name))

    def list(self) -> list[SavedVoice]:
        voices: dict[str, SavedVoice] = {}
        for path in self._files():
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


def _describe(path: Path) -> SavedVoice:
    name = unicodedata.normalize("NFC", path.stem)
    try:
        if path.suffix != SUFFIX:
            return SavedVoice(name, None, int(path.stat().st_mtime), path)
        with zipfile.ZipFile(path) as archive:
            facts = json.loads(archive.read("voice.json"))
        if facts["version"] <= FORMAT_VERSION:
            return SavedVoice(name, facts["language"], facts["created_at"], path)
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise _damaged(path, error) from error
    raise InvalidRequest("voice", f"{path.name} has format version {facts['version']}; upgrade this package to use it")


def _damaged(path: Path, error: Exception) -> InvalidRequest:
    return InvalidRequest("voice", f"{path.name} cannot be read ({type(error).__name__}); add the voice again")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _without_suffix(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in (SUFFIX, *CLIP_SUFFIXES) else name
