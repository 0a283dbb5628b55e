"""What each approximation in the flow saves on a CPU, and how far it moves the mel from the exact one."""

import argparse
import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.workload import synthetic_clip
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import FRAMES_PER_TOKEN
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.onednn import use_onednn
from vllm_omni_chatterbox.model.s3gen.flow import Flow, FlowRow
from vllm_omni_chatterbox.model.s3gen.utterance import FlowPrompt
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.settings import PRESETS, Settings
from vllm_omni_chatterbox.stages.code2wav.loading import load_flow


def row(prompt: FlowPrompt, tokens: torch.Tensor, seed: int = 0) -> FlowRow:
    """The new frames start from the same noise whatever the prompt's length."""
    noise = torch.cat([Noise(seed).mel(0, len(prompt.mel)), Noise(seed + 1).mel(0, FRAMES_PER_TOKEN * len(tokens))])
    return FlowRow(torch.cat([prompt.tokens, tokens]), prompt.mel, prompt.xvector, noise)


def solve(flow: Flow, given: FlowRow, repeats: int) -> tuple[torch.Tensor, float]:
    """The new frames, and the best time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        mel = flow(None, *(part[None] for part in given))[0, len(given.prompt_mel) :]
        times.append(time.perf_counter() - started)
    return mel, min(times)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--voice", type=Path, help="a clip of 10 s; by default a synthetic one")
    parser.add_argument("--tokens", type=int, default=100, help="how many to speak: the built-in voice's, repeated")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    model, fast = LoadedModel(args.model), Settings.parse(PRESETS["fast"])
    whole = model.voices.find(args.voice or synthetic_clip()).voice.flow
    short = whole.first(fast.flow_prompt_tokens_on("cuda"))
    tokens = model.voices.find(None).voice.talker_tokens.repeat(args.tokens)[: args.tokens]

    weights = Weights(model.checkpoint)
    flow, hurried = load_flow(weights, Settings.parse(PRESETS["exact"])), load_flow(weights, fast)
    use_onednn(flow)
    use_onednn(hurried)
    exact, exact_seconds = solve(flow, row(whole, tokens), args.repeats)

    def report(name: str, flow: Flow, given: FlowRow) -> None:
        mel, seconds = solve(flow, given, args.repeats)
        gain, error = exact_seconds / seconds, (mel - exact).abs().mean()
        print(f"{name:<28} {gain:.1f} times as fast, mean mel error {error:.3f}", flush=True)

    report(f"flow_prompt_seconds={fast.flow_prompt_seconds:g}", flow, row(short, tokens))
    if hurried.steps != flow.steps:
        report(f"{hurried.steps} of {flow.steps} steps", hurried, row(whole, tokens))
        report("both", hurried, row(short, tokens))
    report("exact, with another seed", flow, row(whole, tokens, seed=2))


if __name__ == "__main__":
    main()
