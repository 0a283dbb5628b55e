"""From the constructor's keywords to whoever speaks."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.api.local import LocalBackend
from vllm_omni_chatterbox.checkpoint.locate import DEFAULT_MODEL, ModelName
from vllm_omni_chatterbox.client.backend import ServerBackend
from vllm_omni_chatterbox.documents.tables import read_lexicon
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.runtime.setup import Setup
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.voices.store import StrPath


def open_backend(
    model: ModelName | None,
    *,
    server: str | None = None,
    api_key: str | None = None,
    lexicon: StrPath | Mapping[str, str] | None = None,
    **setup: Any,
) -> LocalBackend | ServerBackend:
    with blame("lexicon"):
        is_file = isinstance(lexicon, str | os.PathLike)
        entries = read_lexicon(Path(lexicon).expanduser()) if is_file else Lexicon(lexicon or {})  # type: ignore
    if server is None:
        if api_key is not None:
            raise InvalidRequest("api_key", "it is a server's key, and no server is given")
        return LocalBackend(Setup(model or DEFAULT_MODEL, **setup), entries)
    if given := [name for name, value in setup.items() if value is not None]:
        raise InvalidRequest(given[0], "it is for an engine of one's own; a server speaks as it was started")
    return ServerBackend(server, api_key, entries, str(model) if model else None)
