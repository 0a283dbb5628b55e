"""Speed and memory, measured. docs/performance.md has the figures and their commands."""
