"""From what a user calls a model to its files. Only the files that it needs are downloaded."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.files import DEMO_FOLDER, Checkpoint
from vllm_omni_chatterbox.checkpoint.sources import Source, folder_source, hub_source, published_source
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS, Variant, variant_of
from vllm_omni_chatterbox.errors import CheckpointError

DEFAULT_MODEL = "original"
MODEL_NAMES = (*VARIANTS, "demo")
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")

ModelName = str | os.PathLike[str]


def locate(model: ModelName, variant: str | None = None, base: ModelName | None = None) -> Checkpoint:
    """`model` is a name, a hub id, a folder or a talker's file.

    `variant` picks one of several talkers, or says what a fine-tune was made from. `base` holds the
    files that a talker on its own lacks; by default they come from the hub.
    """
    if variant is not None and variant not in VARIANTS:
        raise CheckpointError(f"unknown variant {variant!r}; the variants are {', '.join(VARIANTS)}")
    wanted = VARIANTS.get(variant or "")
    if (file := Path(model).expanduser()).is_file():
        source, talker = folder_source(file.parent), file
    else:
        source = _open(model, wanted)
        talker = source.fetch(_talker_name(source, wanted))
    found = wanted or _recognise(talker)
    sources = [source]
    if not _first_held(source, found.s3gen_files + found.voice_encoder_files):
        sources.append(published_source(found) if base is None else _open(base, found))

    others = _fetch_first(sources, found.tokenizer_file_sets)
    others |= {name: held.fetch(name) for name in found.optional_files for held in _holders(sources, name)[:1]}
    (s3gen,) = _fetch_first(sources, [(name,) for name in found.s3gen_files]).values()
    (voice_encoder,) = _fetch_first(sources, [(name,) for name in found.voice_encoder_files]).values()
    return Checkpoint(found, talker, s3gen, voice_encoder, others)


def engine_folder(checkpoint: Checkpoint) -> Path:
    """A folder in which `locate` finds this checkpoint with no hint: its own, if that will do."""
    folder, variant = checkpoint.talker.parent, checkpoint.variant
    own = checkpoint.talker.name == variant.talker_file and checkpoint.s3gen.parent == folder
    if own and _talker_name(folder_source(folder), None) == variant.talker_file and locate(folder) == checkpoint:
        return folder.absolute()
    return checkpoint.link_folder()


def looks_like_checkpoint(path: str) -> bool:
    """A quick guess from file names alone."""
    weight_files = {name for variant in VARIANTS.values() for name in (variant.talker_file, *variant.s3gen_files)}
    return any(os.path.isfile(os.path.join(path, name)) for name in weight_files)


def _open(model: ModelName, wanted: Variant | None) -> Source:
    if model == "demo":
        return folder_source(DEMO_FOLDER)
    if isinstance(model, str) and model in VARIANTS:
        return published_source(wanted or VARIANTS[model])
    if (folder := Path(model).expanduser()).is_dir():
        return folder_source(folder)
    if isinstance(model, str) and HUB_ID.fullmatch(model):
        published = [variant for variant in VARIANTS.values() if variant.repository.lower() == model.lower()]
        return published_source(wanted if wanted in published else published[0]) if published else hub_source(model)
    raise CheckpointError(f"{model} is not a folder, a file, a hub id or one of {', '.join(MODEL_NAMES)}")


def _talker_name(source: Source, wanted: Variant | None) -> str:
    published = [variant.talker_file for variant in VARIANTS.values()]
    if name := _first_held(source, [wanted.talker_file] if wanted else published):
        return name
    candidates = sorted(name for name in source.names if re.fullmatch(r"(?!s3gen|ve\.)[^/]*\.safetensors", name))
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise CheckpointError(
            f"{source.label} holds several talkers ({', '.join(candidates)}); give the file of one as the model"
        )
    raise CheckpointError(f"{source.label} holds no talker: {' or '.join(published)} is missing")


def _recognise(talker: Path) -> Variant:
    from vllm_omni_chatterbox.checkpoint.layout import talker_dimensions  # loads torch, which names do not need
    from vllm_omni_chatterbox.checkpoint.weight_file import WeightFile

    for variant in VARIANTS.values():
        if talker.name == variant.talker_file:
            return variant
    return variant_of(talker_dimensions(WeightFile(talker)))


def _first_held(source: Source, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in source.names), None)


def _holders(sources: list[Source], name: str) -> list[Source]:
    return [source for source in sources if name in source.names]


def _fetch_first(sources: list[Source], choices: Iterable[tuple[str, ...]]) -> dict[str, Path]:
    """Fetch the first set of files that a source holds in full."""
    choices = list(choices)
    for source in sources:
        for names in choices:
            if all(name in source.names for name in names):
                return {name: source.fetch(name) for name in names}
    missing = [name for name in choices[0] if name not in sources[-1].names]
    raise CheckpointError(f"{sources[-1].label} lacks {', '.join(missing)}")
