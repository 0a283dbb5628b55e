"""Variants, and finding, reading and making their files."""
