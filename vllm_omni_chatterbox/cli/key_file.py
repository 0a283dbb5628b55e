"""The server's API keys: from its flags, from files, or from the environment."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.cli.yaml_file import parse_yaml, read_text
from vllm_omni_chatterbox.client.connection import KEY_VARIABLE
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.server.config import ApiKey

ACCESS = ("all", "speak")
FORMS = "a line is `KEY`, or in a file of named keys `NAME: KEY` or `NAME: {key: KEY, access: speak}`"
_NAME = re.compile(r"\w[\w .@-]{0,59}")


def api_keys(given: Sequence[str], files: Sequence[Path]) -> list[ApiKey]:
    """The environment counts only if no key is given in another way."""
    if not all(given):
        raise ValueError("--api-key is empty")
    keys = [ApiKey(secret) for secret in dict.fromkeys(given)]
    for path in files:
        with blame(f"--api-key-file {path}"):
            keys += _keys_in(read_text(path))
    if len({key.secret for key in keys}) < len(set(keys)):
        raise ValueError("one key is given twice, with different names or access")
    return keys or [ApiKey(secret) for name in (KEY_VARIABLE, "VLLM_API_KEY") if (secret := os.environ.get(name))]


def _keys_in(text: str) -> list[ApiKey]:
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if not lines:
        raise ValueError("it holds no key, so the server would be open to all")
    if not any(re.search(r"\s|:$|^{", line) for line in lines):
        if any(re.search(r"[:,;\"']|=[^=]", line) for line in lines):  # `NAME:KEY` must not pass for a key
            raise ValueError(f"a line looks like a name with a key; {FORMS}")
        return [ApiKey(line) for line in lines]
    if not isinstance(named := parse_yaml(text), dict) or not named:
        raise ValueError(FORMS)
    return [_named_key(number, name, value) for number, (name, value) in enumerate(named.items(), 1)]


def _named_key(number: int, name: str, value: Any) -> ApiKey:
    """Messages give its number, since a name that is out of place may be a key."""
    fields = {field.lower(): each for field, each in value.items()} if isinstance(value, dict) else {"key": value}
    secret, access = fields.pop("key", None), str(fields.pop("access", "all")).lower()
    if not _NAME.fullmatch(name):
        raise ValueError(f"the name of key {number} may have only up to 60 letters, digits, spaces and . @ - _")
    if fields or not isinstance(secret, str) or not re.fullmatch(r"\S+", secret):
        raise ValueError(f"key {number} is empty, has a space or has an unknown field; {FORMS}")
    if access not in ACCESS:
        raise ValueError(f"the access of key {number} must be {' or '.join(ACCESS)}")
    return ApiKey(secret, name, speaks_only=access == "speak")
