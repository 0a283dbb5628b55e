"""What each approximation in code2wav saves, and how far it moves the mel from the exact one."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.engine.decoding import build_decoder
from vllm_omni_chatterbox.engine.prompt import Prompts
from vllm_omni_chatterbox.engine.settings import PRESETS, Settings
from vllm_omni_chatterbox.model.flow import FlowRow
from vllm_omni_chatterbox.model.noise import Noise

TOKENS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--voice", type=Path, help="a clip of 10 s; by default the built-in voice")
    args = parser.parse_args()
    prompts = Prompts(args.model)
    voice = prompts.voices.find(args.voice).voice
    tokens = voice.talker_tokens[:TOKENS]  # real speech, if the weights and the voice are real
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @torch.inference_mode()
    def solve(values: dict[str, Any], seed: int) -> tuple[torch.Tensor, float]:
        settings = Settings.parse(values | {"cuda_graphs": False})
        decoder = build_decoder(Weights(prompts.checkpoint), settings, device)
        prompt, frames = voice.flow.first(settings.flow_prompt_tokens), len(voice.flow.mel)
        # The new frames start from the same noise whatever the prompt's length.
        noise = torch.cat([Noise(seed).mel(0, len(prompt.mel)), Noise(seed).mel(frames, frames + 2 * len(tokens))])
        started = time.perf_counter()
        mel = decoder.solve([FlowRow(torch.cat([prompt.tokens, tokens]), prompt.mel, prompt.xvector, noise)])[0].cpu()
        return mel, time.perf_counter() - started

    exact, exact_seconds = solve({}, 0)
    in_the_flow = {name: value for name, value in PRESETS["fast"].items() if name.startswith("flow")}
    rows = {f"{name}={value}": solve({name: value}, 0) for name, value in in_the_flow.items()}
    rows |= {"both": solve(in_the_flow, 0), "exact, with another seed": solve({}, 1)}
    for name, (mel, seconds) in rows.items():
        gain, error = exact_seconds / seconds, (mel - exact).abs().mean()
        print(f"{name:<26} flow {gain:.1f} times as fast, mean mel error {error:.3f}")


if __name__ == "__main__":
    main()
