"""Stage 1: speech tokens in, samples out."""
