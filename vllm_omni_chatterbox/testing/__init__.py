"""Seeded checkpoints, and Resemble's package as an oracle to compare them on."""
