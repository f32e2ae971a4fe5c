"""The few types, status codes, key streams and errors that every layer shares."""
