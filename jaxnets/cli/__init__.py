"""The command line: it turns flags into calls of the Python API, and has no logic of its own."""
