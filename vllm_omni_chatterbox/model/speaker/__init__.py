"""The networks that listen to a clip of a voice."""
