"""Repair a language model's tokenizer for a script."""

__version__ = "0.1.0"
