"""Builds the networks of a checkpoint, each from only its own tensors."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import nn

from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.adapter import talker_tensors
from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.checkpoint.weight_file import WeightFile
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions, TalkerDimensions
from vllm_omni_chatterbox.model.layers import AnyModule, prepare, unloaded
from vllm_omni_chatterbox.model.s3gen.flow import Flow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT
from vllm_omni_chatterbox.model.speaker.campplus import CamPlusPlus
from vllm_omni_chatterbox.model.speaker.speech_tokenizer import SpeechTokenizer
from vllm_omni_chatterbox.model.speaker.voice_encoder import VoiceEncoder
from vllm_omni_chatterbox.model.t3.embeddings import EMBEDDINGS_AND_HEAD, EmbeddingsAndHead

logger = logging.getLogger(__name__)


class Weights:
    """Every network comes back in float32, on the CPU, ready for inference."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    @cached_property
    def talker_size(self) -> TalkerDimensions:
        size = layout.talker_dimensions(self._talker)
        if size.backbone != (variant := self._checkpoint.variant).talker_size.backbone:
            raise CheckpointError(f"{self._talker.path} holds a {size.backbone} talker, which {variant.name} has not")
        return size

    @cached_property
    def s3gen_size(self) -> S3GenDimensions:
        size = layout.s3gen_dimensions(self._s3gen)
        if self._checkpoint.variant.s3gen_size.meanflow and not size.meanflow:
            raise CheckpointError(f"{self._s3gen.path} lacks the tensor flow.decoder.estimator.time_embed_mixer.weight")
        return size

    def check(self) -> None:
        """Compare every file with its layout, so that damage shows before an engine starts."""
        for file, expected in (
            (self._talker, layout.talker_layout(self.talker_size)),
            (self._s3gen, layout.s3gen_layout(self.s3gen_size)),
            (WeightFile(self._checkpoint.voice_encoder), layout.voice_encoder_layout()),
        ):
            file.require(layout.used(expected))
            if unknown := sorted(file.shapes.keys() - expected.keys()):
                logger.warning("%s holds %d unknown tensors, such as %s", file.path, len(unknown), unknown[0])

    def backbone_tensors(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Layer by layer. They may be the file's own pages, so copy what is to be kept."""
        shapes = layout.used(layout.talker_layout(self.talker_size))
        self._talker.require(shapes)
        names = (name for name in shapes if name.startswith(layout.BACKBONE_PREFIX))
        for name, tensor in self._talker.read(names, copy=False):
            yield name.removeprefix(layout.BACKBONE_PREFIX), tensor

    def embeddings_and_head(self) -> EmbeddingsAndHead:
        return _load(lambda: EMBEDDINGS_AND_HEAD[self.talker_size.backbone](self.talker_size), self._talker)

    def flow(self) -> Flow:
        return _load(lambda: Flow(self.s3gen_size), self._s3gen, "flow.")

    def hift(self) -> HiFT:
        return _load(lambda: HiFT(self.s3gen_size), self._s3gen, "mel2wav.")

    def campplus(self) -> CamPlusPlus:
        return _load(lambda: CamPlusPlus(self.s3gen_size), self._s3gen, "speaker_encoder.")

    def voice_encoder(self) -> VoiceEncoder:
        return _load(VoiceEncoder, WeightFile(self._checkpoint.voice_encoder))

    def speech_tokenizer(self) -> SpeechTokenizer:
        """Quick to make, as it reads from the file. It is large, so drop it after use or move it to a GPU."""
        return _load(lambda: SpeechTokenizer(self.s3gen_size), self._s3gen, "tokenizer.", in_place=True)

    @cached_property
    def _talker(self) -> WeightFile:
        return talker_tensors(self._checkpoint.talker, self._checkpoint.adapter)

    @cached_property
    def _s3gen(self) -> WeightFile:
        return WeightFile(self._checkpoint.s3gen)


def _load(build: Callable[[], AnyModule], file: WeightFile, prefix: str = "", *, in_place: bool = False) -> AnyModule:
    network = unloaded(build)
    shapes = layout.used(layout.published_shapes(network, prefix))
    file.require(shapes)
    tensors = file.read(shapes, copy=not in_place)
    assign(network, {name.removeprefix(prefix): tensor for name, tensor in tensors})
    return network


def assign(network: nn.Module, state: dict[str, torch.Tensor]) -> None:
    """`state` is as published, with weight norm not yet folded."""
    for layer in [name.removesuffix(layout.GAIN) for name in state if name.endswith(layout.GAIN)]:
        gain, direction = state.pop(layer + layout.GAIN), state.pop(layer + layout.DIRECTION)
        state[layer + "weight"] = direction * (gain / direction.norm(dim=(1, 2), keepdim=True))
    network.load_state_dict(state, assign=True)
    prepare(network.eval().requires_grad_(False))
