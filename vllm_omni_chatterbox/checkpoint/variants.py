"""The facts in which Resemble AI's models differ."""

from dataclasses import dataclass, replace
from typing import Literal

from vllm_omni_chatterbox.model.dimensions import S3GenDimensions, TalkerDimensions

BUILT_IN_VOICE_FILE = "conds.pt"
CANGJIE_FILE = "Cangjie5_TC.json"


@dataclass(frozen=True)
class Variant:
    name: str
    repository: str
    revision: str
    talker_file: str
    # The published name comes first; the others are what fine-tunes ship instead.
    s3gen_files: tuple[str, ...]
    voice_encoder_files: tuple[str, ...]
    tokenizer_file_sets: tuple[tuple[str, ...], ...]
    optional_files: tuple[str, ...]
    talker_size: TalkerDimensions
    s3gen_size: S3GenDimensions
    text_scheme: Literal["english", "multilingual", "gpt2"]
    # Resemble's defaults. A control that is absent has no effect on this variant.
    controls: dict[str, float]
    penalty_last: bool = False
    talker_prompt_seconds: int = 6
    least_reference_seconds: float = 1.0
    reference_lufs: float | None = None
    added_silence_tokens: int = 0
    drops_last_token: bool = False

    @property
    def published_files(self) -> tuple[str, ...]:
        return (
            self.talker_file,
            self.s3gen_files[0],
            self.voice_encoder_files[0],
            *self.tokenizer_file_sets[0],
            *self.optional_files,
        )


ORIGINAL = Variant(
    name="original",
    repository="ResembleAI/chatterbox",
    revision="5bb1f6ee58e50c3b8d408bc82a6d3740c2db6e18",
    talker_file="t3_cfg.safetensors",
    s3gen_files=("s3gen.safetensors", "s3gen.pt"),
    voice_encoder_files=("ve.safetensors", "ve.pt"),
    tokenizer_file_sets=(("tokenizer.json",),),
    optional_files=(BUILT_IN_VOICE_FILE,),
    talker_size=TalkerDimensions(),
    s3gen_size=S3GenDimensions(),
    text_scheme="english",
    controls={
        "temperature": 0.8,
        "top_p": 1.0,
        "top_k": 0,
        "min_p": 0.05,
        "repetition_penalty": 1.2,
        "cfg_weight": 0.5,
        "exaggeration": 0.5,
    },
)
MULTILINGUAL = replace(
    ORIGINAL,
    name="multilingual",
    talker_file="t3_mtl23ls_v2.safetensors",
    s3gen_files=("s3gen.pt", "s3gen_v3.safetensors", "s3gen_v3.pt", "s3gen.safetensors"),
    voice_encoder_files=("ve.pt", "ve.safetensors"),
    tokenizer_file_sets=(("grapheme_mtl_merged_expanded_v1.json",), ("mtl_tokenizer.json",), ("tokenizer.json",)),
    optional_files=(BUILT_IN_VOICE_FILE, CANGJIE_FILE),
    talker_size=TalkerDimensions(text_vocabulary=2454),
    text_scheme="multilingual",
    drops_last_token=True,
)
MULTILINGUAL_V3 = replace(MULTILINGUAL, name="multilingual-v3", talker_file="t3_mtl23ls_v3.safetensors")
TURBO = replace(
    ORIGINAL,
    name="turbo",
    repository="ResembleAI/chatterbox-turbo",
    revision="749d1c1a46eb10492095d68fbcf55691ccf137cd",
    talker_file="t3_turbo_v1.safetensors",
    s3gen_files=("s3gen_meanflow.safetensors",),
    tokenizer_file_sets=(("vocab.json", "merges.txt", "added_tokens.json"), ("tokenizer.json",)),
    talker_size=TalkerDimensions("gpt2", layers=24, text_vocabulary=50276, speech_vocabulary=6563),
    s3gen_size=S3GenDimensions(meanflow=True),
    text_scheme="gpt2",
    controls={"temperature": 0.8, "top_p": 0.95, "top_k": 1000, "repetition_penalty": 1.2},
    penalty_last=True,
    talker_prompt_seconds=15,
    least_reference_seconds=5.0,
    reference_lufs=-27.0,
    added_silence_tokens=3,
)
NANO = replace(
    TURBO,
    name="nano",
    repository="ResembleAI/chatterbox-nano",
    revision="71ccd1d0081b430592cea481f4307e764e07bc64",
    talker_file="t3_nano_v1.safetensors",
    talker_size=replace(TURBO.talker_size, width=768, mlp_width=3072, layers=12),
)

# In the order of preference for a folder that holds several talkers.
VARIANTS = {variant.name: variant for variant in (ORIGINAL, MULTILINGUAL, MULTILINGUAL_V3, TURBO, NANO)}


def variant_of(size: TalkerDimensions) -> Variant:
    """The variant that a talker of unknown name was most likely tuned from."""
    if size.backbone == "gpt2":
        return NANO if size.width == NANO.talker_size.width else TURBO
    # An Original tuned with the Multilingual tokenizer reads text as Multilingual does.
    return MULTILINGUAL if size.text_vocabulary >= MULTILINGUAL.talker_size.text_vocabulary else ORIGINAL
