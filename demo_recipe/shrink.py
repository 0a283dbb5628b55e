"""Makes `chatterbox-tts`, whose sizes are literals in its code, build its models at the demo's sizes."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from chatterbox.models.s3gen import s3gen
from chatterbox.models.s3gen.transformer import upsample_encoder
from chatterbox.models.t3.llama_configs import LLAMA_CONFIGS
from chatterbox.models.t3.modules import cond_enc
from s3tokenizer.model_v2 import S3TokenizerV2

from demo_recipe.workspace import DIMENSIONS

CONSTRUCTORS = {
    "perceiver": (cond_enc, "Perceiver"),
    "flow": (s3gen, "CausalMaskedDiffWithXvec"),
    "flow_encoder": (s3gen, "UpsampleConformerEncoder"),
    "flow_lookahead": (upsample_encoder, "PreLookaheadLayer"),
    "flow_upsample": (upsample_encoder, "Upsample1D"),
    "flow_estimator": (s3gen, "ConditionalDecoder"),
    "hift": (s3gen, "HiFTGenerator"),
    "f0_predictor": (s3gen, "ConvRNNF0Predictor"),
    "campplus": (s3gen, "CAMPPlus"),
}


def _overriding(constructor: Callable[..., Any], sizes: dict[str, Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: constructor(*args, **(kwargs | sizes))


@cache
def shrink() -> None:
    dimensions = json.loads(DIMENSIONS.read_bytes())
    LLAMA_CONFIGS["Llama_520M"].update(dimensions["llama"])
    vars(S3TokenizerV2.__init__.__defaults__[0]).update(dimensions["s3_tokenizer"])
    for key, (module, name) in CONSTRUCTORS.items():
        setattr(module, name, _overriding(getattr(module, name), dimensions[key]))
