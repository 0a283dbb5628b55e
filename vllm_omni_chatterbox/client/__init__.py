"""A running server as a backend of the Python API. It needs neither torch nor vLLM."""
