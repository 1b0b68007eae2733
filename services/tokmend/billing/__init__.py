"""What a log of requests is billed by each model. Every money figure rests on this count."""
