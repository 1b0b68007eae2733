"""Short trials of other recipes, on slices of the training text."""
