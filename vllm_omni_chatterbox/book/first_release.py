"""Knows a `.partial` folder that the first release began. It had no chapters, and cut a text in its own way."""

import hashlib
from dataclasses import replace

from vllm_omni_chatterbox.book.takes import Part
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.text.first_release import first_release_passages
from vllm_omni_chatterbox.text.script import pause_after

_OPTIONS = (
    *("seed", "temperature", "top_p", "top_k", "min_p", "repetition_penalty", "cfg_weight", "exaggeration"),
    *("language", "speed", "max_new_tokens", "normalize", "split", "verify"),
)


def first_release_parts(fingerprint: str, text: str, language: str, identity: object, options: Options) -> list[Part]:
    """Empty unless `fingerprint` is what that release made of this request."""
    chosen = {name: getattr(options, name) for name in _OPTIONS}
    for cut_as in dict.fromkeys([language, "en"]):  # it read English on all but the Multilingual models
        passages = (
            [text] if options.split == "none" else first_release_passages(text, cut_as, normalize=options.normalize)
        )
        if passages and hashlib.sha256(repr((passages, identity, chosen)).encode()).hexdigest() == fingerprint:
            parts = [Part(passage, pause=pause_after(passage)) for passage in passages]
            return [*parts[:-1], replace(parts[-1], pause=0)]
    return []
