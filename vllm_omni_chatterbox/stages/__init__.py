"""The two models that vLLM-Omni runs, each in a process of its own."""
