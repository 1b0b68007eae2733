"""tokenizer.json as a typed value: diagnosis, repairs and proof. No torch."""
