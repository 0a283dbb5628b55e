"""The talker's layers around its transformer."""
