"""The voices as Wyoming lists them. Home Assistant sends no language, so a voice's name has to carry it."""

from importlib.metadata import version

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.speech.fields import object_in
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME

PROGRAM = "chatterbox"
SEPARATOR = ":"  # as in "ada:de". No voice's name holds one.
MAKER = Attribution("Resemble AI", "https://github.com/resemble-ai/chatterbox")
VERSION = version("vllm-omni-chatterbox")


def describe(model: Model) -> Info:
    """A voice that was saved with a language is listed for that one, and any other for each of the model's."""
    own_languages: dict[str, str | None] = {BUILT_IN_NAME: None} if model.voices.has_built_in else {}
    own_languages |= {voice.name: voice.language for voice in model.voices.store.list()}
    voices = []
    for name, own in own_languages.items():
        languages = [own] if own and own in model.languages else list(model.languages)
        for language in languages:
            id = name if len(model.languages) == 1 or language == own else f"{name}{SEPARATOR}{language}"
            voices.append(TtsVoice(id, MAKER, installed=True, description=name, version=None, languages=[language]))
    title = f"Chatterbox ({model.name})"
    return Info(tts=[TtsProgram(PROGRAM, MAKER, True, title, VERSION, voices, supports_synthesize_streaming=True)])


def voice_fields(event_data: Json) -> Json:
    """The `voice` and `language` of a speech request, from an event's `voice`."""
    voice = object_in(event_data, "voice")
    if voice.get("speaker"):
        raise InvalidRequest("speaker", "no voice here has speakers; give only its name")
    if not isinstance(id := voice.get("name") or "", str):
        raise InvalidRequest("voice", "its name must be a string")
    name, _, language = id.partition(SEPARATOR)
    return {"voice": name or None, "language": voice.get("language") or language or None}
