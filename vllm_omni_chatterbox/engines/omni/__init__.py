"""The vLLM-Omni engine, and the plugin that it loads. No other package imports vLLM."""
