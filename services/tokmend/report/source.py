"""These records describe the model that a job started from."""

from tokmend.record import Record


class Shape(Record):
    """A token's cost depends on these sizes, which are read without downloading weights."""

    parameters: int | None
    rows: int
    """The embedding has this many rows, which can be more than the tokenizer has tokens."""
    hidden_size: int
    tied: bool
    kv_bytes_per_token: int | None
    context_tokens: int | None
    causal: bool = False
    """This says whether the config names an architecture that predicts the next token."""
    stays_tied: bool = False
    """Some runtime would ignore a separate head of this family, so a repair adds none."""
    weight_bytes: int = 2

    @property
    def parameters_per_token(self) -> int:
        return self.hidden_size * (1 if self.tied else 2)

    @property
    def untying_parameters(self) -> int:
        """Count what fitted rows add to a tied model, beyond the new rows."""
        unties = self.tied and self.causal and not self.stays_tied
        return self.rows * self.hidden_size if unties else 0


class Source(Record):
    model: str
    """This is a Hub id, or a folder's absolute path."""
    revision: str | None
    """This is the pinned commit, or None for a folder."""
    files: tuple[str, ...]
    """Every file of a Hub repo is listed. A folder's subfolders are named whole, like `onnx/`."""
    model_type: str | None = None
    shape: Shape | None = None
    """It is None where there is only a tokenizer."""
    is_chat: bool = False
    """It has a chat template."""
