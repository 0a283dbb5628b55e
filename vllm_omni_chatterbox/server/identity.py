"""All on the server's side that shapes the sound, so that a client which stores speech knows when it is stale."""

import json
from collections.abc import Iterable
from functools import cached_property
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from vllm_omni_chatterbox.checkpoint.digest import checkpoint_digest
from vllm_omni_chatterbox.engines.omni.serving import Host
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.settings import audible

MOST_EXPECTED_VOICES = 100  # each is a clip to read


class Expected(BaseModel):
    """Any of these fields, as `/v1/audio/models?fingerprint=true` gave them. A voice that was not there is null."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fingerprint: str | None = None
    engine: dict[str, Any] | None = None
    voices: dict[str, str | None] | None = Field(None, max_length=MOST_EXPECTED_VOICES)


class Identity:
    """Its methods read files, so call them on a thread."""

    def __init__(self, host: Host) -> None:
        self._host = host

    @cached_property
    def fingerprint(self) -> str:
        """Of the weights, the settings and the lexicon. Users' caches are keyed by it, so its recipe must stay."""
        model, settings = self._host.model, audible(self._host.settings.model_dump(exclude_defaults=True))
        parts = [checkpoint_digest(model.checkpoint), settings, dict(model.lexicon.entries)]
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def details(self) -> dict[str, Any]:
        """The stage config's own sampling controls, the lexicon, and the hash of each saved voice's clip."""
        model = self._host.model
        voices = self._clip_hashes(voice.name for voice in model.voices.store.list())
        return {"engine": self._host.configured_controls, "lexicon": dict(model.lexicon.entries), "voices": voices}

    def check(self, expected: Expected) -> None:
        """Raises a 409 that names what is no longer as the client expects."""
        clips = self._clip_hashes(voices := expected.voices or {})
        changed = [f"the voice {name[:100]!r}" for name, clip in voices.items() if clips[name] != clip]
        if expected.fingerprint is not None and expected.fingerprint != self.fingerprint:
            changed.append("the model, a setting or the lexicon")
        if expected.engine is not None and expected.engine != self._host.configured_controls:
            changed.append("a control in the stage config")
        if changed:
            raise Refusal(409, "server_changed", f"expect: {changed[0]} has changed on the server", "expect")

    def _clip_hashes(self, names: Iterable[str]) -> dict[str, str | None]:
        saved = {name: self._host.model.voices.store.get(name) for name in names}
        return {name: sha256(voice.read_audio()).hexdigest() if voice else None for name, voice in saved.items()}
