"""Other front ends' wire formats, translated from the native events of one turn."""
