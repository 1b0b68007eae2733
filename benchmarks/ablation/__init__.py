"""Each recipe's parts, and a short run of it."""
