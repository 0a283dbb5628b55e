"""Code2wav as vLLM-Omni runs it: its model and scheduler."""
