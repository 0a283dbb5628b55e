"""Requests in, ordered audio out. The command, the Python API and the server are shells over this."""
