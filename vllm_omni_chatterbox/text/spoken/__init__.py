"""Writes out what a reader would say for numbers, addresses and symbols. A reading never changes the meaning."""

from vllm_omni_chatterbox.text.spoken.rules import readings, say_as, spell_out

__all__ = ["readings", "say_as", "spell_out"]
