"""Tells one model from another by its files' content, wherever they lie and whatever they are called."""

import hashlib

from vllm_omni_chatterbox.checkpoint.files import Checkpoint


def checkpoint_digest(checkpoint: Checkpoint) -> str:
    digest = hashlib.sha256(checkpoint.variant.name.encode())
    others = [path for _, path in sorted(checkpoint.others.items())]
    for path in filter(
        None, [checkpoint.talker, checkpoint.adapter, checkpoint.s3gen, checkpoint.voice_encoder, *others]
    ):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
