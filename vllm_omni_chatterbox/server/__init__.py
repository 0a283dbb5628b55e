"""The routes that `chatterbox-omni serve` puts in front of vLLM-Omni's."""
