"""The command `chatterbox-omni`. Imports here are late, so that `--help` answers at once."""
