"""What vLLM-Omni is told about Chatterbox: the names, the pipeline and the model's config."""
