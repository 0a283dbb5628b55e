"""Utterances to render, and a stand-in for CUDA graphs."""

import torch

from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, FlowPrompt, Joins, Utterance

CPU = torch.device("cpu")


def utterance(seed, tokens=None, prompt_tokens=30, joins=None, ending=None):
    random = torch.Generator().manual_seed(seed)
    ids = torch.randint(6561, (prompt_tokens + (tokens or 0),), generator=random)
    mel, xvector = torch.randn(2 * prompt_tokens, 80, generator=random), torch.randn(192, generator=random)
    made = Utterance(FlowPrompt(ids[:prompt_tokens], mel, xvector), Noise(seed), joins or Joins(), ending or Ending())
    if tokens:
        made.extend(ids[prompt_tokens:].tolist(), last=True)
    return made


def mixed_batch():
    return [utterance(0, 20), utterance(1, 23, prompt_tokens=25), utterance(2, 17, prompt_tokens=38), utterance(3, 1)]


def replaying(run):
    """As a CUDA graph does: no arguments, and the same output tensor each time."""
    output = run()
    return lambda: output.copy_(run())


def frozen(run):
    output = run()
    return lambda: output
