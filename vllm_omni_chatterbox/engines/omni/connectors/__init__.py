"""Ways to pass speech tokens from the talker's process to code2wav's."""
