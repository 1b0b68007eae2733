"""The finished parts of a stage, from which a later attempt at it goes on."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

_Value = TypeVar("_Value")
_CLOCK = "clock"


class Journal:
    """With no folder it keeps nothing."""

    def __init__(self, folder: Path | None = None, sync: Callable[[], None] = lambda: None) -> None:
        self.folder, self._sync = folder, sync
        self._began = time.monotonic() - (self.read(_CLOCK, float) or 0)

    @property
    def seconds(self) -> float:
        """The stage has taken this long, in all of its attempts."""
        return time.monotonic() - self._began

    def keep(self, name: str, kind: Any, work: Callable[[], _Value]) -> _Value:
        """Do the work, unless an earlier attempt did. `kind` is the type of its result."""
        found: _Value | None = self.read(name, kind)
        if found is None:
            self.write(name, kind, found := work())
        return found

    def read(self, name: str, kind: Any) -> Any:
        """Give None for what is missing, or what a power cut left unreadable."""
        try:
            data = self.folder and (self.folder / f"{name}.json").read_bytes()
            return _adapter(kind).validate_json(data)[0] if data else None
        except (FileNotFoundError, ValidationError):
            return None

    def write(self, name: str, kind: Any, value: object) -> None:
        self._write(name, kind, value)
        self.sync()

    def sync(self) -> None:
        self._write(_CLOCK, float, self.seconds)
        self._sync()

    def _write(self, name: str, kind: Any, value: object) -> None:
        if self.folder:
            partial = self.folder / f"{name}.partial"
            partial.write_bytes(_adapter(kind).dump_json((value,)))
            partial.replace(self.folder / f"{name}.json")


def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[kind], config=ConfigDict(ser_json_inf_nan="constants"))
