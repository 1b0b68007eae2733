"""The tokenizer rebuild against bpe-continue."""
