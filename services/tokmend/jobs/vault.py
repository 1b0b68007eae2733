"""Encrypt the secrets that Redis has to keep, with a key that Redis never sees."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from tokmend.errors import TokmendError
from tokmend.settings import Settings

KEY_FILE = "secret.key"


class Vault:
    """The key is TOKMEND_SECRET_KEY, or else a file that is made in the data folder."""

    def __init__(self, settings: Settings) -> None:
        self._given = settings.secret_key
        self._file = settings.data_dir / KEY_FILE

    def encrypt(self, secret: str) -> str:
        if self._given is None and not self._file.exists():
            self._create_key_file()
        return MultiFernet(self._keys()).encrypt(secret.encode()).decode()

    def decrypt(self, encrypted: str) -> str:
        for key in self._keys():
            with suppress(InvalidToken):
                return key.decrypt(encrypted).decode()
        message = (
            "the team's secrets were encrypted with a key that this machine lacks; the operator "
            f"must set TOKMEND_SECRET_KEY to the API's key, which by default is in its {KEY_FILE}"
        )
        raise TokmendError("wrong-secret-key", message)

    def _keys(self) -> list[Fernet]:
        """The file still opens what it encrypted before the variable was set."""
        keys = [Fernet(self._given.get_secret_value())] if self._given else []
        try:
            with suppress(FileNotFoundError):
                keys.append(Fernet(self._file.read_bytes()))
        except (OSError, ValueError):
            message = f"the data folder's {KEY_FILE} cannot be read as a key; restore it"
            raise TokmendError("wrong-secret-key", message) from None
        return keys

    def _create_key_file(self) -> None:
        """A link appears whole, and of two processes that race only one makes it."""
        folder = self._file.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as draft:
            draft.write(Fernet.generate_key() + b"\n")
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                self._file.hardlink_to(Path(draft.name))
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
