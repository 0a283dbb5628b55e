"""The facts in which Resemble AI's models differ."""

from dataclasses import dataclass, replace
from typing import Literal

from vllm_omni_chatterbox.model.dimensions import S3GenDimensions, TalkerDimensions

BUILT_IN_VOICE_FILE = "conds.pt"
CANGJIE_FILE = "Cangjie5_TC.json"
GRAPHEME_FILE, V1_GRAPHEME_FILE = "grapheme_mtl_merged_expanded_v1.json", "mtl_tokenizer.json"
TOKENIZER_FILE = "tokenizer.json"
GPT2_FILES = ("vocab.json", "merges.txt", "added_tokens.json")
V3_S3GEN_FILES = ("s3gen_v3.safetensors", "s3gen_v3.pt")
# In the order of their ids.
_GPT2_TAGS = (
    "angry,fear,surprised,whispering,advertisement,dramatic,narration,crying,happy,sarcastic,"
    "clear throat,sigh,shush,cough,groan,sniff,gasp,chuckle,laugh"
)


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
    tags: tuple[str, ...] = ()  # of the published tokenizer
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
    tokenizer_file_sets=((TOKENIZER_FILE,),),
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
    s3gen_files=("s3gen.pt", *V3_S3GEN_FILES, "s3gen.safetensors"),
    voice_encoder_files=("ve.pt", "ve.safetensors"),
    tokenizer_file_sets=((GRAPHEME_FILE,), (V1_GRAPHEME_FILE,), (TOKENIZER_FILE,)),
    optional_files=(BUILT_IN_VOICE_FILE, CANGJIE_FILE),
    talker_size=TalkerDimensions(text_vocabulary=2454),
    text_scheme="multilingual",
    drops_last_token=True,
)
MULTILINGUAL_V3 = replace(MULTILINGUAL, name="multilingual-v3", talker_file="t3_mtl23ls_v3.safetensors")
MULTILINGUAL_V1 = replace(
    MULTILINGUAL,
    name="multilingual-v1",
    talker_file="t3_23lang.safetensors",
    tokenizer_file_sets=((V1_GRAPHEME_FILE,), (TOKENIZER_FILE,)),
    talker_size=TalkerDimensions(text_vocabulary=2352),
)
TURBO = replace(
    ORIGINAL,
    name="turbo",
    repository="ResembleAI/chatterbox-turbo",
    revision="749d1c1a46eb10492095d68fbcf55691ccf137cd",
    talker_file="t3_turbo_v1.safetensors",
    s3gen_files=("s3gen_meanflow.safetensors",),
    tokenizer_file_sets=(GPT2_FILES, (TOKENIZER_FILE,)),
    talker_size=TalkerDimensions("gpt2", layers=24, text_vocabulary=50276, speech_vocabulary=6563),
    s3gen_size=S3GenDimensions(meanflow=True),
    text_scheme="gpt2",
    controls={"temperature": 0.8, "top_p": 0.95, "top_k": 1000, "repetition_penalty": 1.2},
    tags=tuple(f"[{tag}]" for tag in _GPT2_TAGS.split(",")),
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
VARIANTS = {
    variant.name: variant for variant in (ORIGINAL, MULTILINGUAL, MULTILINGUAL_V3, TURBO, NANO, MULTILINGUAL_V1)
}


@dataclass(frozen=True)
class Pack:
    """One of Resemble's Single Language Packs: a Multilingual talker tuned for one language, with a newer S3Gen."""

    name: str

    @property
    def language(self) -> str:
        return self.name.partition("-")[0]

    @property
    def repository(self) -> str:
        return f"ResembleAI/Chatterbox-Multilingual-{self.name}"

    @property
    def talker_file(self) -> str:
        return f"t3_{self.name.replace('-', '_')}.safetensors"


PACKS = {name: Pack(name) for name in ("zh-cmn", "es-mx-latam", "es-es", "pt-br", "pt-pt", "hi")}
