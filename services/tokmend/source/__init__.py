"""The model to repair: finding it, pinning it, vetting it and fetching its files."""
