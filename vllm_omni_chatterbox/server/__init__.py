"""The routes that `chatterbox-omni serve` puts in front of the host's."""
