"""The two-way translation between flags and the parts of the Python API."""
