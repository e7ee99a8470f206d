"""A run's life: its start, questions, stop and end."""
