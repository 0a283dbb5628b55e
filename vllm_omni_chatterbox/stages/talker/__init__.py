"""Stage 0: a voice and text in, speech tokens out."""
