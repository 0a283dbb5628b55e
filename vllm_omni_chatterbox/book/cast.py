"""A cast: which voice speaks for each name in a script."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import regex

from vllm_omni_chatterbox.documents.contents import Book
from vllm_omni_chatterbox.documents.headings import HEADING
from vllm_omni_chatterbox.documents.tables import Columns, read_pairs
from vllm_omni_chatterbox.text.dialogue import with_dialogue_voice
from vllm_omni_chatterbox.text.tags import VOICE_TAG, voice_tag
from vllm_omni_chatterbox.voices.names import CLIP_SUFFIXES, name_key

logger = logging.getLogger(__name__)

NARRATOR = "narrator"
MOST_NAMES_IN_A_MESSAGE = 20

_COLUMNS = Columns(
    "a name and its voice", '{"Alice": "ada"}', "names?|characters?|role|speaker|part", "voices?|clip|file|path|audio"
)
# "ALICE: Hello." and "**Alice:** Hello."
_LABEL = regex.compile(r"(?m)^[ \t]*[*_]{0,2}(?P<name>\w[^:：\[\]\n]{0,59}?)[*_]{0,2} ?(?::[*_]{0,2}(?:[ \t]+|$)|：)")
_LIKE_A_NAME = regex.compile(r"\p{Lu}[\w.'’-]*(?: [\p{Lu}\d][\w.'’-]*){0,2}")


@dataclass(frozen=True)
class Cast:
    voices: dict[str, str | Path] = field(default_factory=dict)  # a saved voice's name or a clip, by `name_key`

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads JSON, or two columns. A clip's path counts from the file's own folder.

        Raises:
            ValueError: The file is no such table, names no one, gives a name two voices, or names a missing clip.
        """
        voices: dict[str, str | Path] = {}
        for name, given in read_pairs(path, _COLUMNS):
            if not given:
                raise ValueError(f"{name!r} is given no voice")
            clip = path.parent / Path(given).expanduser()
            is_clip = "/" in given or (clip.suffix.lower() in CLIP_SUFFIXES and clip.is_file())
            if is_clip and not clip.is_file():
                raise ValueError(f"the clip for {name!r}, {clip}, does not exist")
            voice = clip if is_clip else given
            if voices.setdefault(name_key(name), voice) != voice:
                raise ValueError(f"{name!r} is given two voices")
        if not voices:
            raise ValueError(f"it names no one; it needs two columns, {_COLUMNS.meaning}")
        return cls(voices)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name_key(name) in self.voices

    @property
    def narrator(self) -> str | Path | None:
        """The voice for the text that no tag gives to another, if the cast has a Narrator."""
        return self.voices.get(NARRATOR)

    def voice_of(self, name: str) -> str | Path:
        """A name that is not in the cast is that of a saved voice, and never a path."""
        return self.voices.get(name_key(name), name)

    def tagged(self, book: Book, *, dialogue_voice: str | None = None, language: str = "en") -> Book:
        """The book with a voice tag for each change of speaker. It warns of names that nothing is given to.

        Args:
            book: Its lines that begin with a name from the cast and a colon, as in a play, get that name's tag.
            dialogue_voice: The name that gets the quoted speech which no tag has given to another.
            language: The book's, by whose marks speech is known.

        Raises:
            ValueError: None of the cast's characters occurs, or a play has one that the cast lacks.
        """
        texts = [text for chapter in book.chapters for text, _ in chapter.pieces()]
        if self.voices and any(label["name"] in self for text in texts for label in _LABEL.finditer(text)):
            texts = [_LABEL.sub(self._tag, text) for text in texts]
        if dialogue_voice is not None:
            if not dialogue_voice.strip() or not re.fullmatch(VOICE_TAG, voice_tag(dialogue_voice)):
                raise ValueError(f"{dialogue_voice[:60]!r} is no name for the dialogue's voice")
            texts = list(with_dialogue_voice(texts, dialogue_voice, language))
        heard = {name_key(tag["voice"] or "") for text in texts for tag in re.finditer(VOICE_TAG, text)}
        self._check_all_occur(heard)
        if dialogue_voice is not None and name_key(dialogue_voice) not in heard:
            logger.warning("The text has no quoted speech, so %r says nothing", dialogue_voice)
        return _with_texts(book, texts)

    def _tag(self, label: regex.Match[str]) -> str:
        name = label["name"]
        if name in self:
            return f"\n{voice_tag(name)} "
        if _LIKE_A_NAME.fullmatch(name) and not HEADING.fullmatch(name):
            raise ValueError(f'a line begins with "{name}:", who is not in the cast; add the name, or reword the line')
        return label[0]

    def _check_all_occur(self, heard: set[str]) -> None:
        if not (silent := [name for name in self.voices if name not in heard and name != NARRATOR]):
            return
        names = ", ".join(map(repr, silent[:MOST_NAMES_IN_A_MESSAGE]))
        if not heard & self.voices.keys():
            raise ValueError(
                f"none of the cast's names ({names}) occurs in it as [voice:NAME], or as NAME: at the start of a line"
            )
        logger.warning("These names of the cast do not occur in the text, so they say nothing: %s", names)


def _with_texts(book: Book, texts: Iterable[str]) -> Book:
    """`texts` has one for each of the chapters' pieces."""
    remaining = iter(texts)
    chapters = [
        replace(chapter, timed=tuple((next(remaining), slot) for _, slot in chapter.timed))
        if chapter.timed
        else replace(chapter, text=next(remaining))
        for chapter in book.chapters
    ]
    return replace(book, chapters=chapters)
