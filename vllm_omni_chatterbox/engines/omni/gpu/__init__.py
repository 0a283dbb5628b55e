"""The GPU's early checks and memory plan."""
