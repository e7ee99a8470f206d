"""This process's side of the store: queued writes going in, shared reads coming out."""
