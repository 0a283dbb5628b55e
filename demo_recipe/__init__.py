"""Trains the demo checkpoint from scratch. docs/demo.md says how to run it."""
