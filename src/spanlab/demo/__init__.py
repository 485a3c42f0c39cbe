"""A sample agent, a scripted model for it to talk to, and the tour that `spanlab demo` gives."""
