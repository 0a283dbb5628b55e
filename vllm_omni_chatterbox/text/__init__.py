"""From what people write to what the talker reads."""
