"""How many parameters a repair adds to a model."""

from tokmend.jobs.request import JobOptions


def added_parameters(options: JobOptions, new_tokens: int, per_token: int, untying: int) -> int:
    """`per_token` is for the model as it is, and `untying` the size of a head that is tied."""
    rows = 0 if options.strategy == "in-place" else new_tokens * per_token
    unties = new_tokens and untying and options.new_rows == "fitted" and not options.tokenizer_only
    return untying + 2 * rows if unties else rows
