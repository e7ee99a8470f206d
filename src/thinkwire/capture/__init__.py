"""Callbacks in, events out. Nothing here does I/O."""
