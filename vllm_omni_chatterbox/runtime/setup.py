"""Which model to run, and how."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from vllm_omni_chatterbox.checkpoint.locate import ModelName
from vllm_omni_chatterbox.settings import with_preset
from vllm_omni_chatterbox.voices.store import StrPath

if TYPE_CHECKING:
    from vllm_omni_chatterbox.synthesis.synthesizer import Verifier
    from vllm_omni_chatterbox.synthesis.words import Aligner


@dataclass(frozen=True)
class Setup:
    """The keyword arguments of `Chatterbox` for an engine of its own. docs/python.md describes them."""

    model: ModelName
    variant: str | None = None
    base: ModelName | None = None
    voices_dir: StrPath | None = None
    preset: str = "default"
    settings: Mapping[str, Any] = field(default_factory=dict)
    stage_config: StrPath | None = None
    recognizer: str | None = None
    verify_tries: int = 3
    verbose: bool = False
    word_timestamps: bool = False
    aligner: str | None = None
    on_start: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        self.all_settings()  # so that a slip shows before a model is downloaded

    def all_settings(self) -> dict[str, Any]:
        return with_preset(self.preset, self.settings)

    def load_whisper(self) -> tuple["Verifier | None", "Aligner | None"]:
        """Call it before an engine starts, so that a GPU's memory plan counts them."""
        from vllm_omni_chatterbox.quality.aligner import load_aligner  # late: they import torch
        from vllm_omni_chatterbox.quality.verifier import load_verifier

        return load_verifier(self.recognizer, self.verify_tries), load_aligner(self.word_timestamps, self.aligner)
