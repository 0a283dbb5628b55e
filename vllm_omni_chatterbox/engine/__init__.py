"""The plugin. Whatever touches vLLM or vLLM-Omni beyond their public API lives here."""
