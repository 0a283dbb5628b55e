"""Builds engine prompts. A prompt carries all that both stages need, so any replica can serve it."""

import logging
from collections.abc import Sequence
from typing import Any

import torch

from vllm_omni_chatterbox.checkpoint.locate import ModelName, engine_folder, locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.errors import CheckpointError, InvalidRequest, blame
from vllm_omni_chatterbox.model.constants import (
    FRAMES_PER_TOKEN,
    MEL_BANDS,
    SILENCE_TOKEN,
    SPEAKER_SIZE,
    START_OF_SPEECH,
    TEXT_POSITIONS,
    TOKENS_PER_SECOND,
    XVECTOR_SIZE,
)
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, FlowPrompt
from vllm_omni_chatterbox.model.t3.embeddings import EMBEDDINGS_AND_HEAD
from vllm_omni_chatterbox.plugin import claim_folder
from vllm_omni_chatterbox.request.options import DEFAULT_TOKEN_LIMIT, MODEL_CONTROLS, Options
from vllm_omni_chatterbox.text.languages import script_warning
from vllm_omni_chatterbox.text.readings import MissingSupport
from vllm_omni_chatterbox.text.script import longest_seconds
from vllm_omni_chatterbox.text.tokenizer import TOKENIZERS
from vllm_omni_chatterbox.voices.library import Speaker, VoiceLibrary, VoiceSource
from vllm_omni_chatterbox.voices.store import StrPath, VoiceStore
from vllm_omni_chatterbox.voices.voice import Voice

logger = logging.getLogger(__name__)

Prompt = dict[str, Any]

NO_EFFECT = {"top_k": 0, "min_p": 0.0, "cfg_weight": 0.0, "exaggeration": 0.0}
SYNTHESIS_OPTIONS = ("speed", "normalize", "split", "verify")
WARM_UP_TOKENS = 8


class PromptBuilder:
    """LoadedModel for vLLM-Omni's own `Omni(model=builder.folder)`. Make the builder first: it registers the plugin."""

    def __init__(
        self,
        model: ModelName,
        *,
        variant: str | None = None,
        base: ModelName | None = None,
        voices_dir: StrPath | None = None,
    ) -> None:
        self._prompts = LoadedModel(model, variant, base, voices_dir)
        self.folder = str(self._prompts.folder)
        claim_folder(self.folder)
        claim_folder(str(model))

    def build(self, text: str, voice: VoiceSource = None, *, stream: bool = False, **options: Any) -> Prompt:
        """One pass over `text` as it stands. `stream` makes audio leave in chunks."""
        parsed = Options.parse(options)
        if unusable := parsed.model_fields_set.intersection(SYNTHESIS_OPTIONS):
            raise InvalidRequest(min(unusable), "a prompt cannot carry it; use the Chatterbox class")
        speaker = self._prompts.voices.find(self._prompts.voices.path_or_name(voice))
        for warning in self._prompts.warnings(text, speaker, parsed):
            logger.warning("%s", warning)
        return self._prompts.speech(text, speaker, parsed, stream=stream)


class LoadedModel:
    """All that the API process holds of one model."""

    def __init__(
        self,
        model: ModelName,
        variant: str | None = None,
        base: ModelName | None = None,
        voices_dir: StrPath | None = None,
    ) -> None:
        self.checkpoint = locate(model, variant, base)
        self.variant = self.checkpoint.variant
        self.ending = Ending(self.variant.added_silence_tokens, self.variant.drops_last_token)
        weights = Weights(self.checkpoint)
        weights.check()
        self.folder = engine_folder(self.checkpoint)
        self.voices = VoiceLibrary(self.checkpoint, weights, VoiceStore(voices_dir))
        self._size = weights.talker_size
        self._embeddings = EMBEDDINGS_AND_HEAD[self._size.backbone]
        try:
            self.tokenizer = TOKENIZERS[self.variant.text_scheme](self.checkpoint.others)
        except Exception as error:  # the tokenizers library raises plain exceptions
            files = [str(path) for path in self.checkpoint.others.values() if path.suffix != ".pt"]
            raise CheckpointError(f"the tokenizer cannot be read from {', '.join(files)} ({error})") from error

    @property
    def is_multilingual(self) -> bool:
        return self.variant.text_scheme == "multilingual"

    def language(self, speaker: Speaker, options: Options) -> str:
        return (options.language or speaker.language or "en") if self.is_multilingual else "en"

    def warnings(self, text: str, speaker: Speaker, options: Options) -> list[str]:
        """What the caller should know of a request that will succeed all the same."""
        idle = [name for name in MODEL_CONTROLS if name not in self.variant.controls and getattr(options, name)]
        if not self.is_multilingual and options.language not in (None, "en"):
            idle.append("language")
        warnings = [f"{name} has no effect on the {self.variant.name} model" for name in idle]
        if self.checkpoint.is_demo and not speaker.is_built_in:
            warnings.append("the demo model has one voice and ignores the reference clip")
        if garbled := script_warning(text, self.language(speaker, options)):
            warnings.append(garbled)
        return warnings

    def text_ids(self, text: str, language: str) -> list[int]:
        if not text.strip():
            raise InvalidRequest("input", "there is no text to speak")
        with blame("input"):
            text.encode()  # a lone surrogate, which JSON can carry, fails here with a clear message
            try:
                ids = self.tokenizer.encode(text, language)
            except MissingSupport as error:
                raise InvalidRequest("language", str(error)) from error
        if len(ids) > TEXT_POSITIONS:
            raise InvalidRequest("input", f"{len(ids)} text tokens are too many for one pass; split the text")
        if max(ids) >= self._size.text_vocabulary:
            raise InvalidRequest(
                "input", f"the tokenizer gave id {max(ids)}, which {self.checkpoint.talker.name} lacks"
            )
        return ids

    def speech(self, text: str, speaker: Speaker, options: Options, *, stream: bool) -> Prompt:
        return self._prompt(self.text_ids(text, self.language(speaker, options)), speaker.voice, options, stream)

    def supplied(self, tokens: Sequence[int], voice: Voice, seed: int | None) -> Prompt:
        """Has code2wav say `tokens`. Every request enters at the talker, so this one takes one step there."""
        carrier = Voice(voice.speaker, voice.talker_tokens[:1], voice.flow)
        prompt = self._prompt([0], carrier, Options.parse({"seed": seed, "max_new_tokens": 1}), stream=False)
        prompt["additional_information"]["supplied_tokens"] = torch.tensor(tokens, dtype=torch.long)
        return prompt

    def warm_up(self) -> Prompt:
        """A short request that needs no clip, also for a model without a built-in voice."""
        tokens = torch.full((1,), SILENCE_TOKEN)
        flow = FlowPrompt(tokens, torch.zeros(FRAMES_PER_TOKEN, MEL_BANDS), torch.ones(XVECTOR_SIZE))
        speaker = Speaker(Voice(torch.zeros(SPEAKER_SIZE), tokens, flow))
        return self.speech("Hello.", speaker, Options.parse({"max_new_tokens": WARM_UP_TOKENS}), stream=False)

    def _prompt(self, text_ids: list[int], voice: Voice, options: Options, stream: bool) -> Prompt:
        chosen = {name: value for name in self.variant.controls if (value := getattr(options, name)) is not None}
        controls = NO_EFFECT | self.variant.controls | chosen
        voice_rows = self._embeddings.count_voice_rows(len(voice.talker_tokens))
        return {
            # The prefix cache hashes these ids and the salt. The salt covers what the placeholders
            # stand for and no more, so that texts share their voice's rows.
            "prompt_token_ids": [START_OF_SPEECH] * voice_rows
            + text_ids
            + [START_OF_SPEECH] * self._embeddings.start_rows,
            "cache_salt": f"{voice.talker_digest}-{controls['exaggeration']}",
            "additional_information": {
                **controls,
                "seed": options.seed,
                "token_limit": options.max_new_tokens or DEFAULT_TOKEN_LIMIT,
                "chunked": stream,
                "speaker_vector": voice.speaker,
                "talker_tokens": voice.talker_tokens,
                "flow_tokens": voice.flow.tokens,
                "flow_mel": voice.flow.mel,
                "xvector": voice.flow.xvector,
            },
        }


def with_budget(options: Options, spoken: str) -> Options:
    """Tie the token limit to the text, unless the caller has set one."""
    budget = min(DEFAULT_TOKEN_LIMIT, int(longest_seconds(spoken) * TOKENS_PER_SECOND))
    return options.model_copy(update={"max_new_tokens": options.max_new_tokens or budget})


def count_text_tokens(prompt: Prompt) -> int:
    return sum(id != START_OF_SPEECH for id in prompt["prompt_token_ids"])
