"""Resemble's package, made to draw the random numbers that we draw, so that results can be compared."""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, END_OF_SPEECH, FRAMES_PER_TOKEN
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.hift import HARMONICS
from vllm_omni_chatterbox.model.speaker.speech_tokenizer import SQUEEZE
from vllm_omni_chatterbox.testing.resemble import load_resemble_model


@dataclass
class Talk:
    tokens: list[int] = field(default_factory=list)  # as drawn, with the end of speech if it came
    logits: list[torch.Tensor] = field(default_factory=list)  # for each step, after guidance
    inputs: list[torch.Tensor] = field(default_factory=list)  # for each step, `[rows, branches, width]`
    margins: list[float] = field(default_factory=list)  # for each step, how near the draw came to another token

    @property
    def audio_tokens(self) -> list[int]:
        return [token for token in self.tokens if token < AUDIO_TOKENS]


class _Enough(Exception):
    """Leaves their `generate` once the talker has done."""


class Oracle:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._variant, self._language = checkpoint.variant, checkpoint.default_language or "en"
        with quiet():
            self.model = load_resemble_model(checkpoint)
        self._voices: dict[Path | None, Any] = {None: self.model.conds}
        self.voice_margins: dict[Path | None, list[torch.Tensor]] = {}  # of a clip's tokens: the flow's, the talker's

    def use_voice(self, clip: Path | None) -> Any:
        """Their conditioning for `clip`, which the calls that follow use."""
        if clip not in self._voices:
            digits = self.model.s3gen.tokenizer.quantizer._codebook.project_down
            margins = self.voice_margins[clip] = []
            with quiet(), digits.register_forward_hook(lambda *call: margins.append(_digit_margins(call[2]))):
                self.model.prepare_conditionals(clip)
            flow = self.model.conds.gen  # an odd last frame would cost their output its first one
            flow["prompt_feat"] = flow["prompt_feat"][:, : FRAMES_PER_TOKEN * flow["prompt_token"].shape[1]]
            self._voices[clip] = self.model.conds
        self.model.conds = self._voices[clip]
        return self.model.conds

    def talk(self, text: str, seed: int, limit: int, options: Mapping[str, Any] | None = None) -> Talk:
        given = {name: value for name, value in (options or {}).items() if name in self._variant.controls}
        controls: dict[str, Any] = self._variant.controls | given
        weight, talk, noise = controls.get("cfg_weight"), Talk(), Noise(seed)
        if weight is not None:
            controls["cfg_weight"] = weight or 1e-30  # their Original raises on 0
            del controls["top_k"]
        if self._variant.text_scheme == "multilingual":
            controls["language_id"] = (options or {}).get("language", self._language)
        greedy = controls["temperature"] == 0
        controls["temperature"] = controls["temperature"] or 1.0  # and all of them mishandle this 0

        def draw(probabilities: torch.Tensor, num_samples: int) -> torch.Tensor:
            cumulative = probabilities[0].double().cumsum(0)
            drawn = noise.token_draw(len(talk.tokens)) * cumulative[-1]
            passed = (cumulative <= drawn).sum()
            talk.margins.append(1.0 if greedy else float((cumulative - drawn).abs().min()))
            talk.tokens.append(int(probabilities.argmax() if greedy else passed))
            if len(talk.tokens) == limit or talk.tokens[-1] == END_OF_SPEECH:
                raise _Enough
            return torch.tensor([talk.tokens[-1:]])

        def note_logits(head: Any, inputs: Any, logits: torch.Tensor) -> None:
            last = logits[:, -1, : END_OF_SPEECH + 1]
            talk.logits.append(last[0] + (weight or 0) * (last[0] - last[-1]))

        def note_inputs(backbone: Any, args: Any, kwargs: dict[str, Any]) -> None:
            talk.inputs.append(kwargs["inputs_embeds"].transpose(0, 1).clone())

        with ExitStack() as hooks, quiet(), suppress(_Enough), patch("torch.multinomial", draw):
            hooks.enter_context(self.model.t3.speech_head.register_forward_hook(note_logits))
            hooks.enter_context(self.model.t3.tfmr.register_forward_pre_hook(note_inputs, with_kwargs=True))
            self.model.generate(text, **controls)
        return talk

    def mel(self, tokens: list[int], seed: int) -> torch.Tensor:
        """`[frames, bands]`."""
        flow = self.model.conds.gen
        new_frames = FRAMES_PER_TOKEN * len(tokens)
        noise = Noise(seed).mel(0, flow["prompt_feat"].shape[1] + new_frames).T[None]
        draws: dict[str, Any] = {
            "randn_like": lambda _: noise.clone(),
            "randn": lambda *_, **__: noise[..., -new_frames:],
        }
        with quiet(), patch.multiple(torch, **draws):
            return self.model.s3gen.flow_inference(torch.tensor([tokens]), ref_dict=dict(flow), finalize=True)[0].T

    def vocode(self, mel: torch.Tensor, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The samples before the fade-in, and the source."""
        mixer = self.model.s3gen.mel2wav.m_source.l_linear.weight.detach()[0]
        # They draw noise for each harmonic, and we draw its weighted sum.
        noise = (mixer / mixer.norm())[None, :, None] * Noise(seed).source(0, len(mel)).flatten()
        offsets = ((Noise(seed).phases(HARMONICS) + 0.5) % 1).float()[None, :, None]

        def like(tensor: torch.Tensor) -> torch.Tensor:
            return noise if tensor.shape == noise.shape else torch.zeros_like(tensor)

        with patch.multiple(torch, randn_like=like, rand=lambda *_, **__: offsets):
            samples, source = self.model.s3gen.hift_inference(mel.T[None])
        return samples[0], source.flatten()


@contextmanager
def quiet() -> Iterator[None]:
    """They print, and draw progress bars."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


def _digit_margins(digits: torch.Tensor) -> torch.Tensor:
    """For each token, how near one of its digits came to being rounded the other way."""
    return ((SQUEEZE * digits.tanh()).abs() - 0.5).abs().amin(-1).flatten()
