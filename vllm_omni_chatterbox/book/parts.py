"""Cuts a book into the requests that make it: passages, or single segments for a cache."""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, replace

from vllm_omni_chatterbox.book.takes import Part
from vllm_omni_chatterbox.documents.contents import Book
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.text.clean import paragraphs
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.passages import passages
from vllm_omni_chatterbox.text.script import (
    PARAGRAPH_PAUSE,
    Line,
    Pause,
    Segment,
    VoiceChange,
    pause_after,
    write_script,
)
from vllm_omni_chatterbox.text.split import is_speakable
from vllm_omni_chatterbox.text.tags import PAUSE_TAG, VOICE_TAG

CHAPTER_PAUSE = 2.0


@dataclass(frozen=True)
class Reading:
    """How text becomes a script."""

    options: Options
    language_of: Callable[[str | None], str]  # by a voice's name in the script
    lexicon: Lexicon | None = None
    tags: Collection[str] = ()
    warn: Callable[[str], None] = lambda _: None

    def script(self, text: str, language: str) -> list[Line]:
        return write_script(
            text,
            language,
            normalize=self.options.normalize,
            splitting=self.options.split,
            lexicon=self.lexicon,
            tags=self.tags,
            warn=self.warn,
            voices=True,
        )

    def voices(self, text: str) -> list[str]:
        """The names that it changes to, in order."""
        if not re.search(VOICE_TAG, text):
            return []
        return [
            tag["voice"].strip() for tag in re.finditer(VOICE_TAG, paragraphs(text, normalize=self.options.normalize))
        ]

    def passages(self, text: str, voice: str | None) -> list[Part]:
        """Of about 900 characters, in one voice each."""
        language, normalize, parts = self.language_of(voice), self.options.normalize, list[Part]()
        cut = passages(text, language, normalize=normalize, lexicon=self.lexicon, warn=self.warn)
        for passage in [text] if self.options.split == "none" else cut:
            # A bad pause tag on the last page should stop the run before it starts.
            write_script(passage, language, normalize=False, splitting="none", voices=True)
            pieces = re.split(VOICE_TAG, passage)
            for name, piece in zip([None, *pieces[1::2]], pieces[::2], strict=True):
                voice = voice if name is None else name.strip()
                if parts and name:
                    parts[-1] = replace(parts[-1], pause=_between_voices(parts[-1], piece))
                if is_speakable(piece):
                    parts.append(Part(piece, voice, pause=pause_after(piece.rstrip(" "))))
        return [*parts[:-1], *(replace(part, pause=0) for part in parts[-1:])]

    def segments(self, text: str, voice: str | None) -> list[Part]:
        """As the model gets them. Where one is cut depends on its own paragraph, and not on the text before it."""
        voices, parts = [voice, *self.voices(text)], list[Part]()
        turns = {language: _turns(self.script(text, language)) for language in set(map(self.language_of, voices))}
        for index, voice in enumerate(voices):
            for line in turns[self.language_of(voice)][index]:
                if isinstance(line, Segment):
                    parts.append(Part(line.spoken, voice, shown=line.text))
                else:
                    last = parts.pop() if parts else Part("", voice)
                    parts.append(replace(last, pause=last.pause + line.seconds))
        return parts


def cut_book(book: Book, reading: Reading, chosen: Container[int], *, segments: bool) -> list[Part]:
    """A voice lasts from its tag on, also through the chapters that are not chosen."""
    parts: list[Part] = []
    voice = None
    for index, chapter in enumerate(book.chapters):
        with blame(f"chapter {index + 1}" if len(book.chapters) > 1 else "input"):
            for text, slot in chapter.pieces():
                if index in chosen and (new := (reading.segments if segments else reading.passages)(text, voice)):
                    if parts and parts[-1].chapter != index:
                        parts[-1] = replace(parts[-1], pause=parts[-1].pause + CHAPTER_PAUSE)
                    parts += [replace(part, chapter=index, slot=slot) for part in new]
                voice = [voice, *reading.voices(text)][-1]
    return parts


def script_of(parts: Iterable[Part], reading: Reading) -> Iterator[Line]:
    """What the model gets when the parts are spoken."""
    voice = None
    for part in parts:
        if part.voice is not None and part.voice != voice:
            yield VoiceChange(voice := part.voice)
        if part.shown is not None:
            yield Segment(part.shown, part.text)
        elif part.text:
            yield from reading.script(part.text, reading.language_of(part.voice))
        if part.pause:
            yield Pause(part.pause)


def _between_voices(before: Part, text: str) -> float:
    """As within one request, a pause tag takes the place of the usual pause."""
    if re.search(rf"{PAUSE_TAG}\s*\Z", before.text) or re.match(PAUSE_TAG, text.lstrip()):
        return 0
    return PARAGRAPH_PAUSE if text.lstrip(" ").startswith("\n") else before.pause


def _turns(script: list[Line]) -> list[list[Segment | Pause]]:
    turns: list[list[Segment | Pause]] = [[]]
    for line in script:
        if isinstance(line, VoiceChange):
            turns.append([])
        else:
            turns[-1].append(line)
    return turns
