"""A request's options: the same names, ranges and errors over HTTP, in Python and on the command line."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.text.languages import language_code

DEFAULT_TOKEN_LIMIT = 1000  # 40 s, as in Resemble's package
MAX_TOKEN_LIMIT = 4096
MAX_CHARACTERS = 100_000  # of one request to a server
MODEL_CONTROLS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty", "cfg_weight", "exaggeration")
# A saved voice may have defaults for these. The first kind follows `[voice:NAME]`; the second holds for a whole text.
SOUND_OPTIONS = (*MODEL_CONTROLS, "speed", "max_new_tokens")
TEXT_OPTIONS = ("seed", "normalize", "split", "pronunciations")
VOICE_OPTIONS = (*SOUND_OPTIONS, *TEXT_OPTIONS)
NOT_FLAGS = ("word_timestamps", "pronunciations")  # the command has other ways to these
# Kokoro's clients send one letter.
_LANGUAGE_LETTERS = {"a": "en", "b": "en", "e": "es", "f": "fr", "h": "hi", "i": "it", "j": "ja", "p": "pt", "z": "zh"}


class Options(BaseModel):
    """None means the model's own default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: int | None = Field(None, ge=0, lt=2**63, description="makes the audio repeatable")
    temperature: float | None = Field(None, ge=0, le=5, description="0 always takes the likeliest token")
    top_p: float | None = Field(None, gt=0, le=1, description="nucleus sampling; 1 is off")
    top_k: int | None = Field(None, ge=-1, lt=2**31, description="sample from the k likeliest tokens; 0 is off")
    min_p: float | None = Field(None, ge=0, le=1, description="drop tokens under this share of the likeliest")
    repetition_penalty: float | None = Field(None, ge=0.1, le=10, description="1 is off")
    cfg_weight: float | None = Field(None, ge=0, le=10, description="guidance; lower is slower and freer")
    exaggeration: float | None = Field(None, ge=0, le=10, description="strength of emotion; 0.5 is neutral")
    language: str | None = Field(
        None,
        validation_alias=AliasChoices("language", "language_id", "lang_code"),
        description="a code or an English name, such as de or German",
    )
    speed: float = Field(
        1.0, ge=0.25, le=4, validation_alias=AliasChoices("speed", "speed_factor"), description="keeps the pitch"
    )
    max_new_tokens: int | None = Field(
        None, ge=1, le=MAX_TOKEN_LIMIT, description="most speech tokens (25 a second) for each segment"
    )
    normalize: bool = Field(True, description="leave out Markdown, and spell out numbers")
    split: Literal["auto", "sentences", "none"] = Field(
        "auto", description="auto packs sentences into segments; sentences gives each its own"
    )
    verify: bool = Field(False, description="transcribe each segment, and make it again if the words are wrong")
    word_timestamps: bool = Field(False, description="also give the time of each word")
    pronunciations: dict[str, str] | None = Field(None, description="words or phrases, and what to say in their place")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                problem = f"unknown option, or one that is given twice; the options are {', '.join(cls.model_fields)}"
            raise InvalidRequest(str(first["loc"][0]), problem[:1].lower() + problem[1:]) from None

    def over(self, defaults: Mapping[str, Any], names: Collection[str]) -> Self:
        """With a voice's `defaults` for those of `names` that were not given. Pronunciations add up."""
        taken = {name: value for name, value in defaults.items() if name in names}
        update = {name: value for name, value in taken.items() if name not in self.model_fields_set}
        if "pronunciations" in taken:
            update["pronunciations"] = taken["pronunciations"] | (self.pronunciations or {})
        return self.model_copy(update=update) if update else self

    @classmethod
    def flags(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in NOT_FLAGS]

    @classmethod
    @cache
    def names(cls) -> dict[str, str]:
        """Every spelling of a field, with the field's own name."""
        names = {name: name for name in cls.model_fields}
        for name, field in cls.model_fields.items():
            if isinstance(field.validation_alias, AliasChoices):
                names |= {str(alias): name for alias in field.validation_alias.choices}
        return names

    @field_validator("seed", "speed", "max_new_tokens", *MODEL_CONTROLS, mode="before")
    @classmethod
    def _refuse_truth_values(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool):
            raise ValueError("input should be a number")
        return value

    @field_validator("language")
    @classmethod
    def _known_language(cls, name: str | None) -> str | None:
        if name is None or name.strip().lower() in ("", "auto"):
            return None
        return _LANGUAGE_LETTERS.get(name) or language_code(name)
