"""Audio files and streams, as mono float32 samples."""
