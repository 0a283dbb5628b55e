"""Which variant a talker was tuned from, where its name does not say."""

from collections.abc import Sequence

from vllm_omni_chatterbox.checkpoint.sources import FileSource
from vllm_omni_chatterbox.checkpoint.variants import (
    CANGJIE_FILE,
    GRAPHEME_FILE,
    MULTILINGUAL,
    MULTILINGUAL_V1,
    MULTILINGUAL_V3,
    NANO,
    ORIGINAL,
    TOKENIZER_FILE,
    TURBO,
    V1_GRAPHEME_FILE,
    Variant,
)
from vllm_omni_chatterbox.checkpoint.vocabulary import count_ids, read_vocabulary
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions

ORIGINAL_MARKS = (ORIGINAL.talker_file, "t3_cfg.pt", "ve.safetensors")
MULTILINGUAL_MARKS = (
    *(variant.talker_file for variant in (MULTILINGUAL, MULTILINGUAL_V1, MULTILINGUAL_V3)),
    "ve.pt",
    CANGJIE_FILE,
)
ORIGINAL_NAMES = ("t3_cfg", "t3_finetuned")  # the second is gokhaneraslan/chatterbox-finetuning's


def recognise(name: str, size: TalkerDimensions, sources: Sequence[FileSource]) -> tuple[Variant, Variant | None]:
    """The likeliest variant, and another if the files leave that open.

    Fine-tunes of Original often borrow Multilingual's vocabulary, as `tokenizer.json`, and still read text
    as Original does: with capitals and no language token. So a large vocabulary settles nothing.
    """
    if size.backbone == "gpt2":
        return (NANO if size.width == NANO.talker_size.width else TURBO), None
    rows = size.text_vocabulary
    if rows < MULTILINGUAL_V1.talker_size.text_vocabulary:
        return ORIGINAL, None
    multilingual = MULTILINGUAL if rows >= MULTILINGUAL.talker_size.text_vocabulary else MULTILINGUAL_V1

    has_plain_tokenizer = False
    for source in sources:
        if source.variant:
            return (multilingual if source.variant.text_scheme == "multilingual" else ORIGINAL), None
        fitting = set() if has_plain_tokenizer else _best_fitting_tokenizers(source, rows)
        if fitting and TOKENIZER_FILE not in fitting:
            return (MULTILINGUAL if GRAPHEME_FILE in fitting else multilingual), None
        if fitting == {TOKENIZER_FILE} and "[en]" not in read_vocabulary(source.fetch(TOKENIZER_FILE)):
            return ORIGINAL, None
        has_plain_tokenizer |= bool(fitting)
        is_original, is_multilingual = (bool(source.first_of(marks)) for marks in (ORIGINAL_MARKS, MULTILINGUAL_MARKS))
        if has_plain_tokenizer and is_original != is_multilingual:
            return (ORIGINAL if is_original else multilingual), None

    is_between = multilingual is MULTILINGUAL_V1 and rows != multilingual.talker_size.text_vocabulary
    if has_plain_tokenizer or is_between or name.startswith(ORIGINAL_NAMES):
        return ORIGINAL, multilingual
    return multilingual, ORIGINAL


def _best_fitting_tokenizers(source: FileSource, rows: int) -> set[str]:
    """A copy of Resemble's repository holds all three."""
    held = [name for name in (TOKENIZER_FILE, GRAPHEME_FILE, V1_GRAPHEME_FILE) if name in source.names]
    gaps = {name: abs(count_ids({name: source.fetch(name)}) - rows) for name in held}
    return {name for name, gap in gaps.items() if gap == min(gaps.values())}
