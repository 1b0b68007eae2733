"""Work that runs out of memory is done again in smaller batches."""

from collections.abc import Callable
from typing import TypeVar

from tokmend.errors import TokmendError
from tokmend.model.device import best_device, is_out_of_memory, release_memory
from tokmend.model.presets import PRESETS

_Result = TypeVar("_Result")


def fitting_memory(work: Callable[[], _Result]) -> _Result:
    """The work goes on from its journal, so little is repeated."""
    device = best_device()
    usual = PRESETS[device.type]
    try:
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            release_memory(device)  # The tensors are free only once the exception is gone.
            if PRESETS[device.type].examples == 1:
                message = "even the smallest batch does not fit beside the model; use more memory"
                raise TokmendError("out-of-memory", message)
            PRESETS[device.type] = PRESETS[device.type].halved()
    finally:
        PRESETS[device.type] = usual
