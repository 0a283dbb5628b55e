"""The voices as Wyoming lists them. Home Assistant sends no language, so a voice's name has to carry it."""

from collections.abc import Sequence
from importlib.metadata import version

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.runtime.runtime import Runtime
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.speech.fields import object_in
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME

PROGRAM = "chatterbox"
SEPARATOR = ":"  # as in "ada:de". No voice's name holds one.
MAKER = Attribution("Resemble AI", "https://github.com/resemble-ai/chatterbox")
VERSION = version("vllm-omni-chatterbox")


def describe(runtimes: Sequence[Runtime]) -> Info:
    """The first program has the languages of all models. With several, each is also a program of its own name."""
    programs = [_program(PROGRAM, runtimes)]
    if len(runtimes) > 1:
        programs += [_program(runtime.name, [runtime]) for runtime in runtimes]
    return Info(tts=programs)


def _program(name: str, runtimes: Sequence[Runtime]) -> TtsProgram:
    """A voice that was saved with a language is listed for that one, and any other for each of the models'."""
    library = runtimes[0].model.voices
    spoken = list(dict.fromkeys(language for runtime in runtimes for language in runtime.model.languages))
    own_languages: dict[str, str | None] = {BUILT_IN_NAME: None} if library.has_built_in else {}
    own_languages |= {voice.name: voice.language for voice in library.store.list()}
    voices = []
    for voice, own in own_languages.items():
        for language in [own] if own and own in spoken else spoken:
            id = voice if len(spoken) == 1 or language == own else f"{voice}{SEPARATOR}{language}"
            voices.append(TtsVoice(id, MAKER, installed=True, description=voice, version=None, languages=[language]))
    title = f"Chatterbox ({', '.join(runtime.name for runtime in runtimes)})"
    return TtsProgram(name, MAKER, True, title, VERSION, voices, supports_synthesize_streaming=True)


def voice_fields(event_data: Json) -> Json:
    """The `voice` and `language` of a speech request, from an event's `voice`."""
    voice = object_in(event_data, "voice")
    if voice.get("speaker"):
        raise InvalidRequest("speaker", "no voice here has speakers; give only its name")
    if not isinstance(id := voice.get("name") or "", str):
        raise InvalidRequest("voice", "its name must be a string")
    name, _, language = id.partition(SEPARATOR)
    return {"voice": name or None, "language": voice.get("language") or language or None}
