"""Turns that outlive their worker, with no tool run twice."""
