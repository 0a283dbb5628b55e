"""The sizes that differ between checkpoints. The defaults are the published Original model's."""

from dataclasses import dataclass
from typing import Literal

Backbone = Literal["llama", "gpt2"]


@dataclass(frozen=True)
class TalkerDimensions:
    backbone: Backbone = "llama"
    width: int = 1024
    mlp_width: int = 4096
    layers: int = 30
    text_vocabulary: int = 704
    speech_vocabulary: int = 8194

    @property
    def backbone_weights(self) -> int:
        return self.layers * self.width * (4 * self.width + (3 if self.backbone == "llama" else 2) * self.mlp_width)


@dataclass(frozen=True)
class S3GenDimensions:
    encoder_width: int = 512
    encoder_heads: int = 8
    encoder_mlp_width: int = 2048
    encoder_layers: int = 6
    estimator_width: int = 256
    estimator_heads: int = 8
    estimator_head_size: int = 64
    estimator_blocks: int = 4
    estimator_mid_groups: int = 12
    meanflow: bool = False
    vocoder_width: int = 512
    f0_width: int = 512
    campplus_growth: int = 32
    campplus_width: int = 128
    tokenizer_width: int = 1280
    tokenizer_layers: int = 6
