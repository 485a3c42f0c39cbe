"""Getting every ended span to every exporter, however the process runs and ends."""
