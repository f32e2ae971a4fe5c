"""Run directories: plain formats, and no pickle."""
