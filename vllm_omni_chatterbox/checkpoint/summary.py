"""The line at start-up that says what was recognised, and which flag settles whatever was open."""

from vllm_omni_chatterbox.checkpoint import naming
from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.checkpoint.parts import Parts
from vllm_omni_chatterbox.checkpoint.sources import FileSource
from vllm_omni_chatterbox.checkpoint.variants import Variant
from vllm_omni_chatterbox.checkpoint.vocabulary import count_ids
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions
from vllm_omni_chatterbox.text.languages import language_name


def summarise(
    checkpoint: Checkpoint,
    source: FileSource,
    parts: Parts,
    size: TalkerDimensions | None,
    rival: Variant | None,
    was_picked: bool,
) -> str:
    """`source` holds the talker. `rival` is what else it could be, and `was_picked` says that the user chose it."""
    talker = checkpoint.talker.name
    clauses = [f"Recognised {_kind(checkpoint)}: {talker}" + ("" if checkpoint.is_demo else f" in {source.label}")]
    if checkpoint.adapter:
        clauses[0] += f", with the LoRA adapter in {checkpoint.adapter.parent}"
    clauses += [f"{', '.join(names)} from {label}" for label, names in parts.borrowed().items()]
    if rival:
        clauses.append(f"its files do not settle that, so add --variant {rival.name} if it was tuned from that model")
    if size and (ids := count_ids(parts.tokenizer_files)) < size.text_vocabulary:
        clauses.append(
            f"the tokenizer has {ids} ids and the talker {size.text_vocabulary}, "
            "so put the tokenizer that it was trained with beside it, or give that one's folder as --base"
        )
    if not was_picked:
        others = [name for name in naming.talker_names(source) if name.startswith("t3") and name != talker]
        if others := others + [
            name for name in naming.ADAPTER_FILES if name in source.names and not checkpoint.adapter
        ]:
            clauses.append(f"not used: {', '.join(others)} (pick one with --variant, or give its file as --model)")
    return "; ".join(clauses)


def _kind(checkpoint: Checkpoint) -> str:
    if pack := checkpoint.pack:
        return f"the Single Language Pack {pack.name} ({language_name(pack.language)})"
    if checkpoint.is_demo:
        return "the demo model"
    is_tuned = naming.variant_of_file(checkpoint.talker.name) is not checkpoint.variant
    return f"a fine-tune of {checkpoint.variant.name}" if is_tuned else checkpoint.variant.name
