"""A saved voice's own values for the options of a request. They lie in `.settings/NAME.json`, beside ElevenLabs'."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.options import VOICE_OPTIONS, Options
from vllm_omni_chatterbox.text.lexicon import Lexicon

FORMAT_VERSION = 1


def checked_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Under the options' own names. None stays, and removes a default. Raises `InvalidRequest`."""
    values = {Options.names().get(name, name): value for name, value in given.items()}
    if refused := [name for name in values if name not in VOICE_OPTIONS]:
        raise InvalidRequest(refused[0][:60], f"a voice has defaults only for {', '.join(VOICE_OPTIONS)}")
    options = Options.parse(values)
    with blame("pronunciations"):
        Lexicon(options.pronunciations or {})
    return values | options.model_dump(exclude_unset=True)


class SettingsFile:
    """Of one voice's file, which may be a dropped clip. Whoever changes it holds the store's lock."""

    def __init__(self, voice_file: Path) -> None:
        self.path = voice_file.parent / ".settings" / f"{voice_file.stem}.json"

    def read(self) -> dict[str, Any]:
        try:
            stored = json.loads(self.path.read_bytes())
            if (version := stored["version"]) <= FORMAT_VERSION:
                settings = dict(stored["settings"])
                options = Options.parse({name: settings.pop(name, None) for name in VOICE_OPTIONS})
                return settings | options.model_dump(exclude_unset=True)
            problem = f"has format version {version}; upgrade this package to use it"
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, KeyError, TypeError) as error:
            problem = f"cannot be read ({type(error).__name__}); mend it, or delete it and set the defaults again"
        raise InvalidRequest("voice", f".settings/{self.path.name} {problem}")

    def update(self, changes: Mapping[str, Any]) -> None:
        settings = {name: value for name, value in (self.read() | dict(changes)).items() if value is not None}
        self.path.parent.mkdir(exist_ok=True)
        with replacing(self.path) as file:
            file.write(json.dumps({"version": FORMAT_VERSION, "settings": settings}).encode())
