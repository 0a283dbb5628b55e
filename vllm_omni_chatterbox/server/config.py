"""What the command tells the server. It goes through the environment, since vLLM-Omni builds the app."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

VARIABLE = "CHATTERBOX_SERVER_CONFIG"
MAX_BODY_BYTES = 36 * 2**20  # the largest clip as base64, and the longest text
OPENAI_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts", "gpt-4o-mini-tts-2025-12-15")
OTHERS_MODEL_PREFIXES = ("tts-1", "gpt-", "eleven_")  # OpenAI's and ElevenLabs' names, which mean the loaded model


@dataclass(frozen=True)
class ServerConfig:
    api_keys: tuple[str, ...] = ()
    open_listings: bool = False
    max_requests: int = 128
    drain_seconds: float = 30
    recognizer: str | None = None
    verify_tries: int = 3
    word_timestamps: bool = False
    aligner: str | None = None
    lexicon: str | None = None
    watchdog_seconds: float = 60
    unload_after: float | None = None
    wyoming_port: int | None = None
    wyoming_discovery: bool = True

    def export(self) -> None:
        os.environ[VARIABLE] = json.dumps(asdict(self))

    @classmethod
    def from_environment(cls) -> Self:
        fields = json.loads(os.environ.get(VARIABLE, "{}"))
        return cls(**fields | {"api_keys": tuple(fields.get("api_keys", ()))})
