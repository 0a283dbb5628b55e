"""Puts each stage on the accelerator if it agrees with the CPU there, and otherwise on the CPU."""

from collections.abc import Callable
from typing import TypeVar

import torch

from vllm_omni_chatterbox.checkpoint.watermark import load_watermark
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.engines.embedded.talker import CPU, Row, Talker
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS
from vllm_omni_chatterbox.model.left_out import leave_out
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.speedups import HALF_NETWORK_TOLERANCE, compare
from vllm_omni_chatterbox.model.s3gen.utterance import Joins, Utterance
from vllm_omni_chatterbox.model.speaker.features import log_mel
from vllm_omni_chatterbox.model.t3.transformer import Transformer
from vllm_omni_chatterbox.request.model import TRIAL_TOKENS, Model
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import load_flow, load_renderer

Part = TypeVar("Part")

SPECTRUM_TOLERANCE = 0.1  # relative; a 16-bit flow is off by a hundredth, and a broken network by about 1


def find_device(name: str) -> torch.device:
    """`name` has passed `Setup`'s check. PyTorch calls AMD's cards `cuda` too."""
    found = None if name == "cpu" else torch.accelerator.current_accelerator(check_available=True)
    if name in ("auto", "cpu"):
        return found or CPU
    device = torch.device(name.replace("rocm", "cuda"))
    count = torch.accelerator.device_count() if found and found.type == device.type else 0
    if (device.index or 0) >= count:
        raise InvalidRequest("device", f"this PyTorch ({torch.__version__}) finds {count} devices of the kind {name}")
    return device


def place_talker(model: Model, settings: Settings, device: torch.device) -> Talker:
    weights = Weights(model.checkpoint)
    size, embeddings = weights.talker_size, weights.embeddings_and_head()
    embeddings.tune_for_cpu(half_text=settings.cpu_talker_bits < 32)

    def talker(transformer: Transformer) -> Talker:
        return Talker(transformer, embeddings, penalty_last=model.variant.penalty_last)

    def plain(device: torch.device, dtype: torch.dtype = torch.float32) -> Talker:
        return talker(Transformer(size, weights.backbone_tensors(), device, dtype))

    def on_accelerator() -> Talker:
        candidate = plain(device, torch.float16 if settings.fp16_talker else torch.float32)
        compare(_trial_logits(model, candidate), _trial_logits(model, plain(CPU)), HALF_NETWORK_TOLERANCE)
        return talker(candidate.transformer)

    if placed := _try_on(device, "the talker", on_accelerator):
        return placed
    from vllm_omni_chatterbox.kernels.transformer import CpuTransformer  # imports Numba

    suits = CpuTransformer.suits(size)
    return talker(CpuTransformer(size, weights.backbone_tensors(), settings.cpu_talker_bits)) if suits else plain(CPU)


def place_code2wav(model: Model, settings: Settings, device: torch.device) -> Renderer:
    weights = Weights(model.checkpoint)

    def on_accelerator() -> Renderer:
        # Triton would need a C compiler, and would take longer to compile its kernel than most texts to speak.
        candidate = load_renderer(weights, settings.model_copy(update={"fused_snake": False}), device)
        plain = Renderer(
            load_flow(weights, settings), weights.hift(), load_watermark() if settings.watermark else None, CPU
        )
        compare(_trial_spectrum(model, candidate), _trial_spectrum(model, plain), SPECTRUM_TOLERANCE)
        return candidate

    return _try_on(device, "code2wav", on_accelerator) or load_renderer(weights, settings, CPU)


def _try_on(device: torch.device, part: str, load: Callable[[], Part]) -> Part | None:
    try:
        return None if device == CPU else load()
    except Exception as error:
        leave_out(
            f"the GPU for {part}", f"it runs on the CPU, since on {device} it fails ({type(error).__name__}: {error})"
        )
        return None


@torch.inference_mode()
def _trial_logits(model: Model, talker: Talker) -> torch.Tensor:
    """Of two prompts, and of their next steps as one batch."""
    prompt, logits = model.trial_prompt(), []
    for _ in range(2):
        logits.append(talker.begin(Row.of(prompt)))
    for step in range(2):
        for number, row in enumerate(talker.rows):  # the same on each device, whatever was drawn
            row.tokens[-1] = 1000 * number + step
        logits.append(talker.step())
    return torch.cat(logits)


def _trial_spectrum(model: Model, renderer: Renderer) -> torch.Tensor:
    """Not the samples, whose phase drifts with the smallest error in pitch."""
    utterance = Utterance(model.trial_prompt().voice.flow, Noise(0), Joins(), model.ending)
    utterance.extend(range(0, AUDIO_TOKENS, AUDIO_TOKENS // TRIAL_TOKENS), last=True)
    (samples,) = renderer.render([utterance])
    if isinstance(samples, Exception):
        raise samples
    return log_mel(samples).exp()[None]
