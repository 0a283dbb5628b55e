"""Where the project meets vLLM-Omni: the pipeline, the TTS adapter, and starting and calling the engine."""
