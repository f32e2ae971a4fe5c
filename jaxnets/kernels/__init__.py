"""The only code that knows which backend is fast at what."""
