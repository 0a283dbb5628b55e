"""From `--model`, `--variant` and `--base`, each perhaps as `NAME=VALUE`, to the models of a server."""

import os
import re
from argparse import Namespace
from dataclasses import replace

from vllm_omni_chatterbox.checkpoint.naming import variant_named
from vllm_omni_chatterbox.runtime.setup import Setup

_NAMED = re.compile(r"(\w[\w.-]{0,99})=(.*)", re.DOTALL)


def served_models(args: Namespace, shared: Setup) -> list[tuple[str, Setup]]:
    """Each with its name, which is empty where the model's own will do."""
    models = [_parted(word, "--model") for word in args.model]
    names = [name for name, _ in models] or [""]
    variants, bases = _by_name(args.variant, "--variant", names), _by_name(args.base, "--base", names)
    for variant in variants.values():
        variant_named(variant)
    return [
        (name, replace(shared, model=model, variant=variants.get(name), base=bases.get(name)))
        for name, model in models or [("", variants.get("") or str(shared.model))]
    ]


def _by_name(words: list[str], flag: str, names: list[str]) -> dict[str, str]:
    values = {}
    for name, value in (_parted(word, flag) for word in words):
        if not name and len(names) > 1:
            raise ValueError(f"with several models, say whose {flag} it is: --model NAME=MODEL {flag} NAME={value}")
        if name and name not in names:
            raise ValueError(f"{flag} {name}={value} has no effect, since no --model is given as {name}=MODEL")
        values[name or names[0]] = value
    return values


def _parted(word: str, flag: str) -> tuple[str, str]:
    """A trainer may call its file `epoch=3.ckpt`."""
    named = None if os.path.exists(word) else _NAMED.fullmatch(word)
    name, value = (named[1], named[2]) if named else ("", word)
    if not value:
        raise ValueError(f"{flag} {word} is empty")
    return name, value
