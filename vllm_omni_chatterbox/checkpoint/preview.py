"""What reading a text aloud needs to know of a model, found without torch and without downloading weights."""

from dataclasses import dataclass

from vllm_omni_chatterbox.checkpoint import naming
from vllm_omni_chatterbox.checkpoint.files import DECISIONS_FILE, read_decisions
from vllm_omni_chatterbox.checkpoint.naming import ModelName
from vllm_omni_chatterbox.checkpoint.sources import FileSource
from vllm_omni_chatterbox.checkpoint.variants import MULTILINGUAL, TURBO, Variant
from vllm_omni_chatterbox.checkpoint.vocabulary import load_tokenizer, read_vocabulary, tokenizer_files

GPT2_END_OF_TEXT = "<|endoftext|>"


@dataclass(frozen=True)
class Preview:
    default_language: str | None
    tags: list[str]
    is_english_only: bool


def preview(model: ModelName, variant: str | None = None, base: ModelName | None = None) -> Preview:
    """Takes what `locate` takes. The hub is asked only about a repository that is not Resemble's."""
    wanted = naming.variant_named(variant)
    if pack := naming.pack_named(model):
        return Preview(pack.language, [], False)
    source, name = naming.open_weights(model, wanted)
    if name in naming.ADAPTER_FILES:
        under = preview(naming.adapters_base(model, base or variant), variant)
        own_tags = _tags(source, None)
        return Preview(under.default_language, under.tags if own_tags is None else own_tags, False)

    pack, languages = naming.pack_of_file(name), naming.trained_languages(source, name)
    if DECISIONS_FILE in source.names:
        decisions = read_decisions(source.fetch(DECISIONS_FILE))
        pack, languages = decisions["pack"], decisions["trained_languages"]
    found = wanted or (MULTILINGUAL if pack else naming.variant_of_file(name))
    tags = _tags(source, found)
    if tags is None and base is not None:
        tags = _tags(naming.open_source(base, found), found)
    if tags is None:
        tags = sorted(TURBO.tags) if found or _is_gpt2(source, name) else []
    return Preview(pack.language if pack else None, tags, languages == ("en",))


def _tags(source: FileSource, variant: Variant | None) -> list[str] | None:
    """None if there is no tokenizer to tell."""
    if (known := variant or source.variant) and (source.variant or not known.tags):
        return sorted(known.tags)
    if not (files := tokenizer_files(source, TURBO)):
        return None
    name, path = next(iter(files.items()))
    return load_tokenizer(TURBO, files).tags if GPT2_END_OF_TEXT in read_vocabulary(path, name) else []


def _is_gpt2(source: FileSource, name: str) -> bool:
    """Both formats begin with the tensors' names. Of a talker on the hub, only its own name is known."""
    if not source.is_local:
        return "turbo" in name or "nano" in name
    with source.fetch(name).open("rb") as file:
        return b"tfmr.h.0." in file.read(2**20)
