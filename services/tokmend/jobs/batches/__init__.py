"""Many models times several scripts, run as ordinary jobs. `advance` is the whole story."""
