"""Bytes in, chapters or cues out."""
