"""Which model to run, and how."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from vllm_omni_chatterbox.checkpoint.locate import ModelName
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.settings import with_preset
from vllm_omni_chatterbox.voices.store import StrPath

if TYPE_CHECKING:
    from vllm_omni_chatterbox.synthesis.synthesizer import Verifier
    from vllm_omni_chatterbox.synthesis.words import Aligner

ENGINES = ("auto", "omni", "embedded")
DEVICES = "auto, cpu, cuda, rocm, mps, xpu, or a numbered one such as cuda:1"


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
    engine: str = "auto"
    device: str = "auto"

    def __post_init__(self) -> None:
        """A slip shows before a model is downloaded."""
        self.all_settings()
        if self.engine not in ENGINES:
            raise InvalidRequest("engine", f"{self.engine!r} is not one of {', '.join(ENGINES)}")
        object.__setattr__(self, "device", str(self.device or "auto").lower())  # it may be a `torch.device`
        if not re.fullmatch(r"auto|cpu|mps|(cuda|rocm|xpu)(:(0|[1-9][0-9]?))?", self.device):
            raise InvalidRequest("device", f"{self.device!r} is not one of {DEVICES}")

    def all_settings(self) -> dict[str, Any]:
        return with_preset(self.preset, self.settings)

    def load_whisper(self) -> tuple["Verifier | None", "Aligner | None"]:
        """Call it before an engine starts, so that a GPU's memory plan counts them."""
        from vllm_omni_chatterbox.quality.aligner import load_aligner  # late: they import torch
        from vllm_omni_chatterbox.quality.verifier import load_verifier

        return load_verifier(self.recognizer, self.verify_tries), load_aligner(self.word_timestamps, self.aligner)
