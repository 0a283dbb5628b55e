"""One run of `say`, planned: the book's parts, each with its voice. Whatever can be refused is refused here."""

import logging
from argparse import Namespace
from dataclasses import dataclass
from functools import cache

from vllm_omni_chatterbox.book.narration import Narrator
from vllm_omni_chatterbox.book.parts import Reading, cut_book
from vllm_omni_chatterbox.book.takes import Part
from vllm_omni_chatterbox.cli.manuscript import Manuscript
from vllm_omni_chatterbox.cli.readers import Reader, Speak, Voice, check_voice
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.text.lexicon import Lexicon

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Production:
    manuscript: Manuscript
    reading: Reading
    voices: dict[str | None, Voice]  # by the script's names
    parts: list[Part]

    @classmethod
    def plan(
        cls, args: Namespace, manuscript: Manuscript, options: Options, lexicon: Lexicon | None, reader: Reader
    ) -> "Production":
        voices: dict[str | None, Voice] = {None: None}
        is_read_here = bool(args.cache or args.dry_run)  # otherwise the engine reads each passage, and knows more

        @cache
        def language_of(name: str | None) -> str:
            if name is None:
                return reader.language_of(None) if is_read_here else reader.language
            voices[name] = voice = manuscript.cast.voice_of(name)
            check_voice(reader, name, voice)
            return reader.language_of(voice)

        def warn(message: str) -> None:
            logger.warning("%s", message)

        reading = Reading(options, language_of, lexicon, reader.tags if is_read_here else (), warn)
        for chapter in manuscript.book.chapters:
            for name in (name for text, _ in chapter.pieces() for name in reading.voices(text)):
                language_of(name)
        parts = cut_book(manuscript.book, reading, set(manuscript.chosen), segments=bool(args.cache))
        if not parts:  # text such as "." gives a moment of silence
            if args.timed:
                raise InvalidRequest("input", "the subtitles have no words to speak")
            parts = [Part(".", chapter=manuscript.chosen[0])]
        return cls(manuscript, reading, voices, parts)

    def options_for(self, voice: str | None, *, is_read: bool) -> Options:
        """`is_read` says that the text is one segment, as the model gets it."""
        as_it_is = {"normalize": False, "split": "none", "pronunciations": None}
        update = as_it_is | {"language": self.reading.language_of(voice)} if is_read else {}
        return self.reading.options.model_copy(update=update)

    def narrator(self, speak: Speak, *, stream: bool = False) -> Narrator:
        async def narrate(part: Part, seed: int) -> Speech:
            options = self.options_for(part.voice, is_read=part.shown is not None).model_copy(update={"seed": seed})
            return await speak(part.text, options, stream, self.voices[part.voice])

        return narrate
