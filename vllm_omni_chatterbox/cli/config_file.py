"""`serve --config FILE`: YAML whose keys are the flags of `serve`."""

import json
from argparse import Action, ArgumentParser
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.cli.serve_arguments import add_serve_arguments
from vllm_omni_chatterbox.cli.yaml_file import parse_yaml, read_text
from vllm_omni_chatterbox.engines.omni.flags import PASSED_ON, SWITCHES
from vllm_omni_chatterbox.errors import blame

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
TAKE_PAIRS = ("model", "variant", "base", "set")  # as NAME=VALUE


def config_words(path: Path, overridden: Collection[str]) -> list[str]:
    """The file as words of a command line, without the flags that the command line has itself. `--set` adds up."""
    add_serve_arguments(parser := ArgumentParser(add_help=False))
    own = {flag[2:]: action for action in parser._actions for flag in action.option_strings if flag.startswith("--")}
    del own["config"]
    with blame(f"--config {path}"):
        if not isinstance(values := parse_yaml(text := read_text(path)) or {}, dict):
            raise ValueError("it must give each flag with its value, as in `port: 8000`")
        words, seen = [], set()
        for key, value in values.items():
            name = key.lstrip("-").lower().replace("_", "-")
            if name not in own and name not in PASSED_ON:
                close = "".join(f"; did you mean {each}?" for each in get_close_matches(name, [*own, *PASSED_ON], 1))
                raise ValueError(f"{key[:60]!r} is not a flag of `serve`{close}")
            if name in seen or not value:
                raise ValueError(f"{key} is given twice" if value else f"{key} has no value")
            seen.add(name)
            if name in own:
                found = _own_words(name, value, own[name])
            else:
                found = _engine_words(name, parse_yaml(text, typed=True)[key])
            words += found if name == "set" or name.removeprefix("no-") not in overridden else []
    return words


def _own_words(name: str, value: Any, action: Action) -> list[str]:
    if action.nargs == 0:
        if str(value).lower() not in TRUTH:
            raise ValueError(f"{name} must be true or false")
        return [f"--{name}"] * TRUTH[value.lower()]
    items = []
    for item in value if isinstance(value, list) else [value]:
        pairs = item.items() if isinstance(item, dict) and name in TAKE_PAIRS else None
        items += [f"{key}={each}" if isinstance(each, str) else each for key, each in pairs] if pairs else [item]
    if not all(isinstance(item, str) for item in items):
        hint = "; keys with names go into the file of api-key-file" * (name == "api-key")
        raise ValueError(f"{name} takes plain values{hint}")
    if len(items) > 1 and not isinstance(action.default, list):
        raise ValueError(f"{name} takes one value")
    return [f"--{name}={item}" for item in items]


def _engine_words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{name}"] if value else [f"--no-{name}"] * (name not in SWITCHES)
    values = value if isinstance(value, list) else [value]
    return [f"--{name}", *(json.dumps(each) if isinstance(each, dict) else str(each) for each in values)]
