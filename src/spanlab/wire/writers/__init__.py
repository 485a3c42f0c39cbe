"""Messages as request bodies, reply bodies and event streams: one module for each API."""
