"""A model with its engine, and a pool that loads and unloads several."""
