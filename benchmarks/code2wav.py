"""Times code2wav eager against tuned, and checks that they agree.

It needs torch, safetensors, pydantic and regex alone.

On a GPU, tuned is what a server runs: CUDA graphs, a 16-bit flow, the fused Snake and, if vLLM is installed,
FlashAttention. A warning names any of them that falls back. On a CPU the same padded shapes run without graphs.
"""

import argparse
import json
import random
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it runs from a bare clone

from vllm_omni_chatterbox.checkpoint.layout import published_shapes
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.checkpoint.weights import assign
from vllm_omni_chatterbox.engines.omni.code2wav.flash_attention import load_attention
from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, FRAMES_PER_TOKEN, MEL_BANDS, SAMPLE_RATE, XVECTOR_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.graphs import cuda_capture
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.flow import Flow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.shapes import flow_shapes, smallest_fit, vocoder_shapes
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, FlowPrompt, Joins, Utterance
from vllm_omni_chatterbox.model.s3gen.watermark import Perth
from vllm_omni_chatterbox.model.speaker.features import log_mel
from vllm_omni_chatterbox.stages.code2wav.loading import load_snake
from vllm_omni_chatterbox.testing.seeded_tensors import TINY_S3GEN, seeded_tensor

PROMPT_TOKENS = 250
TRAFFIC_BATCHES = 16
SPEEDUPS = {"fp16_estimator": True, "fp16_encoder": True, "attention": load_attention, "snake": load_snake}
WORST_MEL_ERROR = 0.15  # what peers report for an fp16 estimator on the real weights
WORST_AUDIO_DISTANCE = 0.3  # mean log-mel; a small pitch error moves every harmonic's phase


def seeded_decoder(size: S3GenDimensions, device: torch.device, **options: Any) -> Renderer:
    flow, hift = Flow(size), HiFT(size)
    for network, prefix in ((flow, "flow."), (hift, "mel2wav.")):
        shapes = published_shapes(network, prefix)
        assign(network, {name.removeprefix(prefix): seeded_tensor(name, shape, 0) for name, shape in shapes.items()})
    torch.manual_seed(0)
    return Renderer(flow, hift, Perth().requires_grad_(False), device, **options)


def batch(rows: int, tokens: int) -> list[Utterance]:
    torch.manual_seed(rows)
    utterances = []
    for row in range(rows):
        ids, mel = torch.randint(AUDIO_TOKENS, (PROMPT_TOKENS + tokens,)), torch.randn(2 * PROMPT_TOKENS, MEL_BANDS)
        prompt = FlowPrompt(ids[:PROMPT_TOKENS], mel - 5, torch.randn(XVECTOR_SIZE))
        utterances.append(Utterance(prompt, Noise(row), Joins(), Ending()))
        utterances[-1].extend(ids[PROMPT_TOKENS + row % 8 :].tolist(), last=True)  # of unlike lengths
    return utterances


def render(renderer: Renderer, utterances: list[Utterance]) -> list[torch.Tensor]:
    results = renderer.render(utterances)  # it ends with a copy to the host, which waits for the device
    if faults := [result for result in results if isinstance(result, Exception)]:
        raise faults[0]
    return [result for result in results if isinstance(result, torch.Tensor)]


def run(
    renderer: Renderer, rows: int, tokens: int, repeats: int
) -> tuple[float, list[torch.Tensor], list[torch.Tensor]]:
    """The best time, the mels and the samples."""
    with torch.inference_mode():
        mels = [mel.cpu() for mel in renderer.solve([utterance.flow_row() for utterance in batch(rows, tokens)])]
    times, audio = [], []
    for _ in range(repeats):
        utterances, started = batch(rows, tokens), time.perf_counter()
        audio = render(renderer, utterances)
        times.append(time.perf_counter() - started)
    return min(times), mels, audio


def compare(eager: Renderer, tuned: Renderer, rows: int, tokens: int, repeats: int) -> dict[str, Any]:
    (slow, mels, audio), (fast, tuned_mels, tuned_audio) = (run(each, rows, tokens, repeats) for each in (eager, tuned))
    return {
        "rows": rows,
        "tokens": tokens,
        "eager_ms": round(1000 * slow),
        "tuned_ms": round(1000 * fast),
        "ratio": round(slow / fast, 2),
        "tuned_audio_seconds_per_second": round(sum(map(len, audio)) / SAMPLE_RATE / fast, 1),
        "mel_error": float((torch.cat(mels) - torch.cat(tuned_mels)).abs().max()),
        "audio_distance": float((log_mel(torch.cat(audio)) - log_mel(torch.cat(tuned_audio))).abs().mean()),
    }


def traffic(renderer: Renderer, most_rows: int) -> float:
    """Audio seconds per second on batches that each come once, as a server's do. Libraries plan for each new shape."""
    draw = random.Random(0)
    batches = [batch(draw.randint(1, most_rows), draw.randint(20, 400)) for _ in range(TRAFFIC_BATCHES)]
    started = time.perf_counter()
    samples = sum(len(audio) for utterances in batches for audio in render(renderer, utterances))
    return round(samples / SAMPLE_RATE / (time.perf_counter() - started), 1)


def capture(renderer: Renderer) -> dict[str, Any]:
    """The memory is of tensors alone, so `stages/code2wav/memory.py` should give about 1.2 GB more than the peak."""
    started = time.perf_counter()
    buckets = renderer.use_graphs(cuda_capture())
    torch.cuda.empty_cache()
    return {
        "buckets": buckets,
        "capture_s": round(time.perf_counter() - started),
        "reserved_gb": round(torch.cuda.memory_reserved() / 2**30, 1),
        "peak_reserved_gb": round(torch.cuda.max_memory_reserved() / 2**30, 1),
    }


def pad(renderer: Renderer, rows: int, tokens: int) -> dict[str, Any]:
    """Only the shapes that the first measurement takes, as each costs a CPU several whole runs."""
    flow = smallest_fit(flow_shapes(sys.maxsize), rows, FRAMES_PER_TOKEN * (PROMPT_TOKENS + tokens))
    vocoder = smallest_fit(vocoder_shapes(), rows, FRAMES_PER_TOKEN * tokens)
    return {"buckets": renderer.use_graphs(lambda step: step, [flow], [vocoder]) if flow and vocoder else 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=VARIANTS, default="turbo")
    parser.add_argument("--size", choices=["tiny", "full"], default="full")
    parser.add_argument("--rows", type=int, nargs="+", help="by default 1, 8 and 32 on a GPU, and 1 on a CPU")
    parser.add_argument("--tokens", type=int, nargs="+", default=[20, 100])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--max-batch-frames", type=int, default=32 * 576)
    parser.add_argument("--without", choices=SPEEDUPS, nargs="+", default=[], help="to see what each gains")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    on_gpu, size = torch.cuda.is_available(), VARIANTS[args.variant].s3gen_size
    device, rows = torch.device("cuda" if on_gpu else "cpu"), args.rows or ([1, 8, 32] if on_gpu else [1])
    if args.size == "tiny":
        size = replace(TINY_S3GEN, meanflow=size.meanflow)
    speedups = {name: value for name, value in SPEEDUPS.items() if on_gpu and name not in args.without}
    tuned = seeded_decoder(size, device, max_batch_frames=args.max_batch_frames, **speedups)
    name = torch.cuda.get_device_name() if on_gpu else "the CPU"
    report: dict[str, Any] = {"device": name} | (capture(tuned) if on_gpu else pad(tuned, rows[0], args.tokens[0]))
    print(json.dumps(report), flush=True)
    eager = seeded_decoder(size, device)
    results = []
    for count, tokens in ((count, tokens) for count in rows for tokens in args.tokens):
        results.append(compare(eager, tuned, count, tokens, args.repeats))
        print(json.dumps(results[-1]), flush=True)
    report["results"] = results
    if on_gpu:  # tuned goes first, so that it is eager that finds some plans made
        report["traffic"] = {"tuned": traffic(tuned, max(rows))}
        report["traffic"]["eager"] = traffic(eager, max(rows))
        print(f"Audio seconds per second on batches of 20 to 400 tokens that each come once: {report['traffic']}")
    if args.json:
        args.json.write_text(json.dumps(report, indent=2))
    if not all(
        row["mel_error"] <= WORST_MEL_ERROR and row["audio_distance"] <= WORST_AUDIO_DISTANCE for row in results
    ):
        sys.exit("Tuned differs from eager.")
    print("Tuned and eager agree.")


if __name__ == "__main__":
    main()
