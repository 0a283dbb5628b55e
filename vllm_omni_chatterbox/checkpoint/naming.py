"""What the names of a model and of its files say, before any of them is read."""

import os
import re
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.files import ADAPTER_CONFIG_FILE, DEMO_FOLDER, is_demo_file
from vllm_omni_chatterbox.checkpoint.sources import FileSource, folder_source, hub_source, published_source
from vllm_omni_chatterbox.checkpoint.variants import MULTILINGUAL_V1, PACKS, VARIANTS, Pack, Variant
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.text.languages import LANGUAGES

MODEL_NAMES = (*VARIANTS, "demo", *PACKS)
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
FLASH_NAMES = ("flash", "resembleai/chatterbox-flash")
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
# Everything but the model's other parts, and what a trainer leaves beside a talker.
TALKER_FILE = re.compile(
    r"(?!s3gen|ve\.|conds|adapter_model\.|(optimizer|scheduler|scaler|training_args)\.|rng_state)"
    r"[^/]*\.(safetensors|pt|pth|bin|ckpt)"
)

ModelName = str | os.PathLike[str]


def variant_named(name: str | None) -> Variant | None:
    if name is not None and name not in VARIANTS:
        raise CheckpointError(f"unknown variant {name!r}; the variants are {', '.join(VARIANTS)}")
    return VARIANTS.get(name or "")


def pack_named(model: ModelName) -> Pack | None:
    if not isinstance(model, str) or Path(model).expanduser().exists():
        return None
    spellings = {pack: (pack.name, f"multilingual-{pack.name}", pack.repository.lower()) for pack in PACKS.values()}
    return next((pack for pack, names in spellings.items() if model.lower() in names), None)


def open_source(model: ModelName, wanted: Variant | None) -> FileSource:
    path = Path(model).expanduser()
    if model == "demo":
        return folder_source(DEMO_FOLDER)
    # The newer names give way to a folder that is called the same.
    if isinstance(model, str) and model in VARIANTS and not (model == MULTILINGUAL_V1.name and path.is_dir()):
        return published_source(wanted or VARIANTS[model])
    if path.is_dir():
        return folder_source(path)
    if pack := pack_named(model):
        return hub_source(pack.repository)
    if str(model).lower() in FLASH_NAMES:
        raise flash_refusal(model)
    if isinstance(model, str) and HUB_ID.fullmatch(model):
        published = [variant for variant in VARIANTS.values() if variant.repository.lower() == model.lower()]
        return published_source(wanted if wanted in published else published[0]) if published else hub_source(model)
    raise CheckpointError(f"{model} is not a folder, a file, a hub id or one of {', '.join(MODEL_NAMES)}")


def open_weights(model: ModelName, wanted: Variant | None) -> tuple[FileSource, str]:
    """Where the model's talker or adapter lies, and the name of its file."""
    if (file := Path(model).expanduser()).is_file():
        source, name = folder_source(file.parent), file.name
    else:
        source = open_source(model, wanted)
        name = weights_name(source, wanted)
    if name.startswith("t3_flash."):
        raise flash_refusal(model)
    if name in ADAPTER_FILES and ADAPTER_CONFIG_FILE not in source.names:
        raise CheckpointError(f"{source.label} holds a LoRA adapter, but lacks its {ADAPTER_CONFIG_FILE}")
    return source, name


def weights_name(source: FileSource, wanted: Variant | None) -> str:
    """A talker comes before an adapter beside it, which may be merged into it already."""
    published = [variant.talker_file for variant in ([wanted] if wanted else VARIANTS.values())]
    if name := source.first_of(published):
        return name
    talkers = talker_names(source)
    candidates = [name for name in talkers if name.endswith(".safetensors")]
    if not candidates and (name := source.first_of([*map(pickled, published), *ADAPTER_FILES])):
        return name
    candidates = candidates or [name for name in talkers if name.startswith("t3")] or talkers
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise CheckpointError(
            f"{source.label} holds several talkers ({', '.join(candidates)}); give the file of one as --model"
        )
    raise CheckpointError(f"{source.label} holds no talker: {' or '.join(published)} is missing")


def adapters_base(adapter: ModelName, base: ModelName | None) -> ModelName:
    """A talker is no Transformers model, so PEFT records no name for it."""
    if base is None:
        raise CheckpointError(f"{adapter} is a LoRA adapter; give the model that it was trained on as --base")
    return base


def talker_names(source: FileSource) -> list[str]:
    return sorted(filter(TALKER_FILE.fullmatch, source.names))


def pickled(name: str) -> str:
    return name.removesuffix(".safetensors") + ".pt"


def variant_of_file(name: str) -> Variant | None:
    return next((found for found in VARIANTS.values() if name in (found.talker_file, pickled(found.talker_file))), None)


def pack_of_file(name: str) -> Pack | None:
    return next((pack for pack in PACKS.values() if name == pack.talker_file), None)


def trained_languages(source: FileSource, name: str) -> tuple[str, ...] | None:
    """Known only of Resemble's own files: people save their fine-tunes under the same names, at the same size."""
    folder, variant = Path(source.label).absolute(), variant_of_file(name)
    if pack := pack_of_file(name):
        return (pack.language,)
    if is_demo_file(folder / name):
        return ("en",)
    if variant is None:
        return None
    in_hub_cache = folder.parts[-3:-1] == ("models--" + variant.repository.replace("/", "--"), "snapshots")
    if source.variant is None and not in_hub_cache:
        return None
    return tuple(LANGUAGES) if variant.text_scheme == "multilingual" else ("en",)


def flash_refusal(model: ModelName) -> CheckpointError:
    return CheckpointError(
        f"{model} is Chatterbox-Flash, a different architecture: it draws blocks of speech tokens by diffusion, "
        "and this package draws one at a time. Run it with Resemble's chatterbox-flash package, or use turbo here."
    )
