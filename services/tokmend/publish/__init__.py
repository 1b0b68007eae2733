"""The output repo, its card and licence, and the push to the Hub."""
