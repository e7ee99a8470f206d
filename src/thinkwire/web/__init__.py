"""The HTTP side: routes, access, and the event stream."""
