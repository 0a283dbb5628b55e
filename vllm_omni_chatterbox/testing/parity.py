"""Our networks against Resemble's, part by part, in float32 on the CPU."""

from pathlib import Path

import torch

from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import SAMPLES_PER_FRAME
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.hift import HARMONICS
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, Joins, Utterance
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.testing.oracle import Oracle
from vllm_omni_chatterbox.voices.voice import EncodedVoice

TOLERANCE = 1e-4
TIE = 1e-6  # a digit of a voice's token that is this near to the next may go either way, by rounding
TEXT = "the ferry leaves at dawn… “Don’t be late”: it won't wait"
TOKENS = 20
SEED = 7
OPTIONS = {"exaggeration": 0.8, "cfg_weight": 0.3}


def tolerance(part: str) -> float:
    """Resemble adds up the source's phase in float32, so its own error grows with pitch and length."""
    return 10 * TOLERANCE if part == "source" else TOLERANCE


def relative_error(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The largest difference, over the reference's largest value."""
    if ours.shape != theirs.shape:
        return torch.inf
    return float((ours.double() - theirs.double()).abs().max() / theirs.abs().max())


@torch.inference_mode()
def compare_voice(model: Model, oracle: Oracle, clip: Path | None) -> dict[str, float]:
    ours, theirs = model.voices.find(clip).voice, oracle.use_voice(clip)
    margins = oracle.voice_margins.get(clip) or [torch.empty(0)] * 2
    pairs = {
        "speaker vector": (ours.speaker, theirs.t3.speaker_emb[0]),
        "talker's voice tokens": _but_for_ties(ours.talker_tokens, theirs.t3.cond_prompt_speech_tokens[0], margins[1]),
        "flow's voice tokens": _but_for_ties(ours.flow.tokens, theirs.gen["prompt_token"][0], margins[0]),
        "voice mel": (ours.flow.mel, theirs.gen["prompt_feat"][0]),
        "x-vector": (ours.flow.xvector, theirs.gen["embedding"][0]),
    }
    return {name: relative_error(*pair) for name, pair in pairs.items()}


@torch.inference_mode()
def compare_synthesis(model: Model, oracle: Oracle, clip: Path | None) -> dict[str, float]:
    """Each part is given Resemble's input, since phase errors would otherwise pile up along the way.

    The talker's transformer is vLLM's and runs only in the engine, so its logits are not here.
    """
    weights, speaker = Weights(model.checkpoint), model.voices.find(clip)
    oracle.use_voice(clip)
    talk = oracle.talk(TEXT, SEED, TOKENS, OPTIONS)
    ids = model.prompt(TEXT, speaker, Options.parse(OPTIONS)).token_ids
    voice = speaker.voice
    rows = weights.embeddings_and_head().span_rows(
        torch.tensor(ids + talk.tokens[:-1]), 0, len(ids), voice.speaker, voice.talker_tokens, OPTIONS["exaggeration"]
    )
    errors = {"talker's embeddings": relative_error(rows, torch.cat(talk.inputs))}
    return errors | _compare_s3gen(weights, oracle, voice, talk.audio_tokens)


def _compare_s3gen(weights: Weights, oracle: Oracle, voice: EncodedVoice, tokens: list[int]) -> dict[str, float]:
    noise, hift = Noise(SEED), weights.hift()
    utterance = Utterance(voice.flow, noise, Joins(), Ending())
    utterance.extend(tokens, last=True)
    mel = oracle.mel(tokens, SEED)
    f0 = oracle.model.s3gen.mel2wav.f0_predictor(mel.T[None])[0]
    samples, source = oracle.vocode(mel, SEED)
    renderer = Renderer(weights.flow(), hift, None, torch.device("cpu"))
    pairs = {
        "mel": (renderer.solve([utterance.flow_row()])[0], mel),
        "F0": (hift.f0_predictor(None, mel[None])[0], f0),
        "source": (hift.m_source(f0, noise.phases(HARMONICS), noise.source(0, len(mel)))[0].flatten(), source),
        "waveform": (hift(None, mel[None], source.view(1, -1, SAMPLES_PER_FRAME)).flatten(), samples),
    }
    return {name: relative_error(*pair) for name, pair in pairs.items()}


def _but_for_ties(ours: torch.Tensor, theirs: torch.Tensor, margins: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    ties = (margins[: min(len(ours), len(theirs))] < TIE).nonzero()[:, 0]
    return ours.index_fill(0, ties, 0), theirs.index_fill(0, ties, 0)
