"""From what a user calls a model to its files. Only the files that it needs are downloaded."""

import os
from dataclasses import replace
from pathlib import Path

from vllm_omni_chatterbox.checkpoint import naming
from vllm_omni_chatterbox.checkpoint.files import ADAPTER_CONFIG_FILE, DECISIONS_FILE, Checkpoint, read_decisions
from vllm_omni_chatterbox.checkpoint.naming import MODEL_NAMES, ModelName
from vllm_omni_chatterbox.checkpoint.parts import Parts
from vllm_omni_chatterbox.checkpoint.recognise import recognise
from vllm_omni_chatterbox.checkpoint.sources import FileSource, folder_source, published_source
from vllm_omni_chatterbox.checkpoint.summary import summarise
from vllm_omni_chatterbox.checkpoint.variants import MULTILINGUAL, ORIGINAL, PACKS, V3_S3GEN_FILES, VARIANTS, Variant
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions

__all__ = [
    "DEFAULT_MODEL",
    "MODEL_NAMES",
    "ModelName",
    "engine_folder",
    "is_published_id",
    "locate",
    "looks_like_checkpoint",
]

DEFAULT_MODEL = "original"


def locate(model: ModelName, variant: str | None = None, base: ModelName | None = None) -> Checkpoint:
    """`model` is a name, a hub id, a folder, or the file of a talker or of a LoRA adapter.

    `variant` picks one of several talkers, or says what a fine-tune was made from. `base` holds the
    files that the model lacks, which for an adapter include the talker; by default they come from the hub.
    """
    wanted = naming.variant_named(variant)
    source, name = naming.open_weights(model, wanted)
    sources, adapter = [source], None
    if name in naming.ADAPTER_FILES:
        base = naming.adapters_base(model, base or variant)
        source.fetch(ADAPTER_CONFIG_FILE)
        adapter = source.fetch(name)
        source, name = _open_talker(base, wanted)
        sources.append(source)
    talker, pack = source.fetch(name), naming.pack_of_file(name)

    found, size, rival = wanted or (MULTILINGUAL if pack else naming.variant_of_file(name)), None, None
    # Reading a talker takes torch, so one that has a published name and all its files is left unread.
    if found is None or adapter or not Parts(sources, found).has_required:
        size = _size_of(talker, adapter)
        # Training scripts name any talker t3_cfg, also one tuned from Multilingual.
        if found is None or (found is ORIGINAL and not wanted and not adapter):
            found, rival = recognise(name, size, sources + _telling(base))

    parts = _gather(sources, found, None if adapter else base)
    checkpoint = Checkpoint(
        found,
        talker,
        others=parts.tokenizer(size.text_vocabulary if size else None) | parts.optional(),
        s3gen=parts.first((*V3_S3GEN_FILES, *found.s3gen_files) if pack else found.s3gen_files),
        voice_encoder=parts.first(found.voice_encoder_files),
        adapter=adapter,
        pack=pack,
        trained_languages=None if adapter else naming.trained_languages(source, name),
    )
    if DECISIONS_FILE in source.names and not adapter:
        checkpoint = replace(checkpoint, **read_decisions(source.fetch(DECISIONS_FILE)))
    for used in parts.sources:
        used.mark_complete()
    was_picked = wanted is not None or Path(model).expanduser().is_file()
    return replace(checkpoint, summary=summarise(checkpoint, source, parts, size, rival, was_picked))


def engine_folder(checkpoint: Checkpoint) -> Path:
    """A folder in which `locate` finds this checkpoint with no hint: its own, if that will do."""
    folder, variant = checkpoint.talker.parent, checkpoint.variant
    paths = (checkpoint.s3gen, checkpoint.voice_encoder, *checkpoint.others.values())
    source = folder_source(folder)
    own = checkpoint.talker.name == variant.talker_file and all(path.parent == folder for path in paths)
    own = own and naming.weights_name(source, None) == variant.talker_file and Parts([source], variant).has_required
    return folder.absolute() if own and locate(folder) == checkpoint else checkpoint.link_folder()


def is_published_id(model: str) -> bool:
    """Whether it is the hub id of one of Resemble's models, in any letter case."""
    ids = [variant.repository for variant in VARIANTS.values()] + [pack.repository for pack in PACKS.values()]
    return model.lower() in map(str.lower, ids)


def looks_like_checkpoint(path: str) -> bool:
    """A quick guess from file names alone."""
    talkers = [variant.talker_file for variant in VARIANTS.values()] + [pack.talker_file for pack in PACKS.values()]
    names = {*talkers, *map(naming.pickled, talkers)}.union(*(variant.s3gen_files for variant in VARIANTS.values()))
    return any(os.path.isfile(os.path.join(path, name)) for name in names)


def _open_talker(base: ModelName, wanted: Variant | None) -> tuple[FileSource, str]:
    source, name = naming.open_weights(base, wanted)
    if name in naming.ADAPTER_FILES:
        raise CheckpointError(f"{base} is a LoRA adapter too; --base must hold a talker")
    return source, name


def _gather(sources: list[FileSource], variant: Variant, base: ModelName | None) -> Parts:
    """The hub is the last resort, and is not asked only for a file that the model can do without."""
    parts = Parts(sources, variant)
    if base is not None and not (parts.has_required and parts.has_optional):
        sources = [*sources, naming.open_source(base, variant)]
        parts = Parts(sources, variant)
    return parts if parts.has_required else Parts([*sources, published_source(variant)], variant)


def _telling(base: ModelName | None) -> list[FileSource]:
    """The base, unless it is the repository that Original and Multilingual share."""
    if base is None or str(base).lower() == MULTILINGUAL.repository.lower():
        return []
    return [naming.open_source(base, None)]


def _size_of(talker: Path, adapter: Path | None) -> TalkerDimensions:
    from vllm_omni_chatterbox.checkpoint.adapter import talker_tensors
    from vllm_omni_chatterbox.checkpoint.layout import talker_dimensions

    return talker_dimensions(talker_tensors(talker, adapter))
