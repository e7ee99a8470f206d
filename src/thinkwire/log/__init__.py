"""This process's side of the store: queued writes going in, and batched reads coming out."""
