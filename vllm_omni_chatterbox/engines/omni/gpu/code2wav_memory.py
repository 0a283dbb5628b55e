"""Estimates the bytes that code2wav and the voice encoders take on a GPU. It needs no torch.

The estimates rest on three things, and have not been compared with `nvidia-smi`:

- Weights and the tensors alive at once are counted from the networks' sizes. A test holds these to the real ones.
- `PROCESS` was measured on an H100: code2wav's whole process, with the demo model and no graphs.
- `GRAPHS` and `SLACK` are allowances.
"""

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.s3gen import shapes
from vllm_omni_chatterbox.settings import Settings

GB = 2**30
PROCESS = int(0.9 * GB)  # CUDA's context, and the libraries' kernels and workspaces
GRAPHS = int(0.3 * GB)  # what the driver keeps of them, and their inputs and outputs
SLACK = 1.5  # for the allocator's rounding and cuDNN's workspaces
VOICE_BATCH = int(0.5 * GB)

# Beyond these a row gets little cheaper, and the first of them waits longer. Guidance doubles every row.
MOST_BATCH_FRAMES = 32 * 576
MOST_GUIDED_BATCH_FRAMES = 16 * 576
LEAST_BATCH_FRAMES = max(shapes.FLOW_FRAMES[1])  # one long row, which must run in any case


def code2wav_bytes(size: S3GenDimensions, settings: Settings) -> int:
    """The peak, which is at start-up: the graphs' pool, and beside it the eager run that checks a graph."""
    batches = int(SLACK * batch_bytes(size, settings))
    return PROCESS + weight_bytes(size, settings) + batches + (GRAPHS + batches if settings.cuda_graphs else 0)


def batch_frames_within(budget_bytes: int, size: S3GenDimensions, settings: Settings) -> int:
    """The largest useful `max_batch_frames` that fits, or else the least, whose `code2wav_bytes` is over the budget."""
    most = MOST_BATCH_FRAMES if size.meanflow else MOST_GUIDED_BATCH_FRAMES
    for frames in sorted({rows * length for rows, length in shapes.flow_shapes(most)}, reverse=True):
        if code2wav_bytes(size, settings.model_copy(update={"max_batch_frames": frames})) <= budget_bytes:
            return max(frames, LEAST_BATCH_FRAMES)
    return LEAST_BATCH_FRAMES


def voices_bytes(size: S3GenDimensions) -> int:
    """What `gpu_voices` adds. They run in the API process, which then needs a CUDA context of its own."""
    tokenizer = (12 * size.tokenizer_layers + 4) * size.tokenizer_width**2
    return PROCESS + 4 * (tokenizer + 9_000_000) + VOICE_BATCH  # CAM++ and the voice encoder are the 9 million


def weight_bytes(size: S3GenDimensions, settings: Settings) -> int:
    """A 16-bit estimator stands beside the float32 one, which redoes a chunk that overflows."""
    width, layers = size.encoder_width, size.encoder_layers + 4
    encoder = width * (layers * (5 * width + 2 * size.encoder_mlp_width) + 15 * width + AUDIO_TOKENS)
    width, inner = size.estimator_width, size.estimator_heads * size.estimator_head_size
    group = size.estimator_blocks * (4 * inner + 8 * width) + 11 * width
    estimator = width * ((size.estimator_mid_groups + 2) * group + 72 * width + 2560)
    vocoder = 70 * size.vocoder_width**2 + 13 * size.f0_width**2 + 2_500_000  # the last is the watermark
    return 4 * (encoder + estimator + vocoder) + (2 * estimator if settings.fp16_estimator else 0)


def batch_bytes(size: S3GenDimensions, settings: Settings) -> int:
    """The tensors alive at once in the largest batch of the hungriest network."""
    estimator_number = 2 if settings.fp16_estimator else 4
    encoder_number = estimator_number if settings.fp16_encoder else 4
    # The encoder's are mostly position scores, for 512 queries at a time.
    encoder = encoder_number * 5 * 512 * size.encoder_heads + 24 * size.encoder_width
    channels = 12 * size.estimator_width + 4 * size.estimator_heads * size.estimator_head_size + 1024
    estimator = estimator_number * channels * (1 if size.meanflow else 2)
    flow_frames = max(settings.max_batch_frames, LEAST_BATCH_FRAMES)
    vocoder_frames = max(shapes.VOCODER_FRAMES[1])
    if not settings.cuda_graphs:
        vocoder_frames = max(vocoder_frames, shapes.eager_vocoder_frames(settings.max_batch_frames))
    vocoder = max(380 * size.vocoder_width + 20_000, 70_000)  # the second is the watermark
    return max(flow_frames * max(encoder, estimator), vocoder_frames * vocoder)
