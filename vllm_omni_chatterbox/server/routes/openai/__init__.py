"""OpenAI's speech route, and vLLM-Omni's routes beside it."""
