"""All on the server's side that shapes the sound, so that a client which stores speech knows when it is stale.

These functions read files, so call them on a thread.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from vllm_omni_chatterbox.runtime.runtime import Runtime
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.voices.store import VoiceStore

MOST_EXPECTED_VOICES = 100  # each is a clip to read


class Expected(BaseModel):
    """Any of these fields, as `/v1/audio/models?fingerprint=true` gave them. A voice that was not there is null."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fingerprint: str | None = None
    engine: dict[str, Any] | None = None
    voices: dict[str, str | None] | None = Field(None, max_length=MOST_EXPECTED_VOICES)
    defaults: dict[str, dict[str, Any]] | None = Field(None, max_length=MOST_EXPECTED_VOICES)

    def check(self, runtime: Runtime) -> None:
        """Raises a 409 that names what is no longer as the client expects."""
        store = runtime.model.voices.store
        clips = _clip_hashes(store, voices := self.voices or {})
        changed = [f"the voice {name[:100]!r}" for name, clip in voices.items() if clips[name] != clip]
        for name, defaults in (self.defaults or {}).items():
            if (saved := store.get(name)) and saved.defaults != defaults:
                changed.append(f"a default of the voice {saved.name!r}")
        if self.fingerprint is not None and self.fingerprint != runtime.fingerprint:
            changed.append("the model, a setting or the lexicon")
        if self.engine is not None and self.engine != runtime.engine.configured_controls:
            changed.append("a control in the stage config")
        if changed:
            raise Refusal(409, "server_changed", f"expect: {changed[0]} has changed on the server", "expect")


def sound_details(runtime: Runtime) -> dict[str, Any]:
    """The stage config's own sampling controls, the lexicon, and each saved voice's clip and defaults."""
    saved = (store := runtime.model.voices.store).list()
    return {
        "engine": runtime.engine.configured_controls,
        "lexicon": dict(runtime.model.lexicon.entries),
        "voices": _clip_hashes(store, (voice.name for voice in saved)),
        "defaults": {voice.name: voice.defaults for voice in saved},
    }


def _clip_hashes(store: VoiceStore, names: Iterable[str]) -> dict[str, str | None]:
    saved = {name: store.get(name) for name in names}
    return {name: sha256(voice.read_audio()).hexdigest() if voice else None for name, voice in saved.items()}
