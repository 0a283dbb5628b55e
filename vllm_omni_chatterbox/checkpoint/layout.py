"""Which tensors each published file holds, and what sizes a given file implies."""

from collections.abc import Callable

from torch import nn

from vllm_omni_chatterbox.checkpoint.naming import flash_refusal
from vllm_omni_chatterbox.checkpoint.weight_file import Shapes, WeightFile
from vllm_omni_chatterbox.model.constants import GPT2_POSITIONS, HEAD_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions, TalkerDimensions
from vllm_omni_chatterbox.model.layers import WeightNormConv, WeightNormTransposedConv, unloaded
from vllm_omni_chatterbox.model.s3gen.flow import Flow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT
from vllm_omni_chatterbox.model.speaker.campplus import CamPlusPlus
from vllm_omni_chatterbox.model.speaker.speech_tokenizer import SpeechTokenizer
from vllm_omni_chatterbox.model.speaker.voice_encoder import VoiceEncoder
from vllm_omni_chatterbox.model.t3.embeddings import EMBEDDINGS_AND_HEAD

BACKBONE_PREFIX = "tfmr."
TALKER_LANDMARK = "speech_emb.weight"
GAIN, DIRECTION = "parametrizations.weight.original0", "parametrizations.weight.original1"
TINY_ESTIMATOR_HEAD_SIZE = 16

# Published tensors that synthesis does not need, by the end of their names. A file may lack them.
UNUSED = (
    "text_head.weight",  # training only
    "similarity_weight",
    "similarity_bias",
    ".num_batches_tracked",
    "tfmr.embed_tokens.weight",  # the backbones are given embeddings
    "tfmr.wte.weight",
    "tokenizer._mel_filters",  # computed
    "tokenizer.window",
)


def used(shapes: Shapes) -> Shapes:
    return {name: shape for name, shape in shapes.items() if not name.endswith(UNUSED)}


def published_shapes(module: nn.Module, prefix: str = "") -> Shapes:
    shapes = {prefix + name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    for name, layer in module.named_modules():
        if isinstance(layer, WeightNormConv | WeightNormTransposedConv):
            shape = shapes.pop(f"{prefix}{name}.weight")
            shapes |= {f"{prefix}{name}.{GAIN}": (shape[0], 1, 1), f"{prefix}{name}.{DIRECTION}": shape}
    return shapes


def voice_encoder_layout() -> Shapes:
    return _shapes_of(VoiceEncoder) | {"similarity_weight": (1,), "similarity_bias": (1,)}


def s3gen_layout(size: S3GenDimensions) -> Shapes:
    return (
        _shapes_of(lambda: Flow(size), "flow.")
        | _shapes_of(lambda: HiFT(size), "mel2wav.")
        | _shapes_of(lambda: CamPlusPlus(size), "speaker_encoder.")
        | _shapes_of(lambda: SpeechTokenizer(size), "tokenizer.")
        | {"tokenizer._mel_filters": (128, 201), "tokenizer.window": (400,)}
    )


def talker_layout(size: TalkerDimensions) -> Shapes:
    backbone = {"llama": _llama_layout, "gpt2": _gpt2_layout}[size.backbone](size)
    return (
        _shapes_of(lambda: EMBEDDINGS_AND_HEAD[size.backbone](size))
        | {BACKBONE_PREFIX + name: shape for name, shape in backbone.items()}
        | {"text_head.weight": (size.text_vocabulary, size.width)}
    )


def refuse_flash(talker: WeightFile) -> None:
    """Flash has Original's tensors, and one more row for its mask token."""
    if talker.size("speech_emb.weight", 0) == talker.size("speech_head.weight", 0) + 1:
        raise flash_refusal(talker.path)


def talker_dimensions(file: WeightFile) -> TalkerDimensions:
    is_gpt2 = any(name.startswith("tfmr.h.") for name in file.shapes)
    return TalkerDimensions(
        backbone="gpt2" if is_gpt2 else "llama",
        width=file.size("speech_emb.weight", 1),
        mlp_width=file.size("tfmr.h.0.mlp.c_proj.weight" if is_gpt2 else "tfmr.layers.0.mlp.up_proj.weight", 0),
        layers=file.count("tfmr.h" if is_gpt2 else "tfmr.layers"),
        text_vocabulary=file.size("text_emb.weight", 0),
        speech_vocabulary=file.size("speech_emb.weight", 0),
    )


def s3gen_dimensions(file: WeightFile) -> S3GenDimensions:
    estimator = "flow.decoder.estimator"
    attention_width = file.size(f"{estimator}.down_blocks.0.1.0.attn1.to_q.weight", 0)
    # No shape tells the estimator's head count. Only the tiny test models have heads under 64 wide.
    head_size = TINY_ESTIMATOR_HEAD_SIZE if attention_width % HEAD_SIZE else HEAD_SIZE
    return S3GenDimensions(
        encoder_width=file.size("flow.input_embedding.weight", 1),
        encoder_heads=file.size("flow.encoder.encoders.0.self_attn.pos_bias_u", 0),
        encoder_mlp_width=file.size("flow.encoder.encoders.0.feed_forward.w_1.weight", 0),
        encoder_layers=file.count("flow.encoder.encoders"),
        estimator_width=file.size(f"{estimator}.final_proj.weight", 1),
        estimator_heads=attention_width // head_size,
        estimator_head_size=head_size,
        estimator_blocks=file.count(f"{estimator}.down_blocks.0.1"),
        estimator_mid_groups=file.count(f"{estimator}.mid_blocks"),
        meanflow=f"{estimator}.time_embed_mixer.weight" in file.shapes,
        vocoder_width=file.size("mel2wav.conv_pre.bias", 0),
        f0_width=file.size("mel2wav.f0_predictor.classifier.weight", 1),
        campplus_growth=file.size("speaker_encoder.xvector.block1.tdnnd1.cam_layer.linear2.bias", 0),
        campplus_width=file.size("speaker_encoder.xvector.tdnn.linear.weight", 0),
        tokenizer_width=file.size("tokenizer.encoder.conv1.bias", 0),
        tokenizer_layers=file.count("tokenizer.encoder.blocks"),
    )


def _shapes_of(build: Callable[[], nn.Module], prefix: str = "") -> Shapes:
    return published_shapes(unloaded(build), prefix)


def _llama_layout(size: TalkerDimensions) -> Shapes:
    width, mlp = size.width, size.mlp_width
    layer: Shapes = {f"self_attn.{name}_proj": (width, width) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (mlp, width), "mlp.up_proj": (mlp, width), "mlp.down_proj": (width, mlp)}
    layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes = {f"layers.{index}.{name}.weight": shape for index in range(size.layers) for name, shape in layer.items()}
    return shapes | {"norm.weight": (width,), "embed_tokens.weight": (8, width)}


def _gpt2_layout(size: TalkerDimensions) -> Shapes:
    width, mlp = size.width, size.mlp_width
    layer: Shapes = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    layer |= {"ln_2": (width,), "mlp.c_fc": (width, mlp), "mlp.c_proj": (mlp, width)}
    weights = {f"h.{index}.{name}": shape for index in range(size.layers) for name, shape in layer.items()}
    shapes: Shapes = {"wpe.weight": (GPT2_POSITIONS, width), "wte.weight": (size.text_vocabulary, width)}
    for name, shape in (weights | {"ln_f": (width,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes
