"""Checks on a checkpoint that are too slow, or too strict, for every start."""

from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.adapter import talker_tensors
from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.checkpoint.weight_file import WeightFile
from vllm_omni_chatterbox.errors import CheckpointError

PUBLISHED_BYTES = {
    "t3_cfg.safetensors": 2129653744,
    "t3_mtl23ls_v2.safetensors": 2143989752,
    "t3_mtl23ls_v3.safetensors": 2143989928,
    "t3_turbo_v1.safetensors": 1915480052,
    "t3_nano_v1.safetensors": 869899204,
    "s3gen.safetensors": 1056484620,
    "s3gen_meanflow.safetensors": 1064875036,
    "s3gen.pt": 1057165844,
    "ve.safetensors": 5695784,
    "ve.pt": 5698626,
}


def compare_with_published(checkpoint: Checkpoint) -> str:
    """A difference is no fault: fine-tunes and test models have other sizes."""
    files = (checkpoint.talker, checkpoint.s3gen, checkpoint.voice_encoder)
    others = [file.name for file in files if file.stat().st_size != PUBLISHED_BYTES.get(file.name)]
    sizes = f"{', '.join(others)} not of the published size" if others else "published sizes"
    return f"{checkpoint.variant.name} layout, {sizes}"


def check_values(checkpoint: Checkpoint) -> None:
    """An interrupted or damaged copy can have the right length, and zeros or rubbish inside."""
    talker = talker_tensors(checkpoint.talker, checkpoint.adapter)
    for file in (talker, WeightFile(checkpoint.s3gen), WeightFile(checkpoint.voice_encoder)):
        path = f"{file.path} with {checkpoint.adapter}" if file is talker and checkpoint.adapter else file.path
        for name, tensor in file.read(layout.used(file.shapes)):
            if not tensor.isfinite().all():
                raise CheckpointError(f"{path}: {name} holds values that are not finite; download it again")
            if tensor.ndim > 1 and not tensor.any():
                raise CheckpointError(f"{path}: {name} is all zeros; download it again")
