"""Bytes to text."""

from vllm_omni_chatterbox.text.files import decode_text, decode_text_stream

__all__ = ["decode_text", "decode_text_stream"]
