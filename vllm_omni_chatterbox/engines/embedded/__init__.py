"""The same two stages, stepped in the caller's process. Nothing here imports vLLM."""
