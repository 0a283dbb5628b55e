"""The networks, in plain PyTorch. Attribute names follow the published checkpoints."""
