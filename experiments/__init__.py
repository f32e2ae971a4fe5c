"""Short programs on the public API alone. Run one as `python -m experiments.NAME`."""
