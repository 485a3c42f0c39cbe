"""Speed, memory and disk, measured beside the peers."""
