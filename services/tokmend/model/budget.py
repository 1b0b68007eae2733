"""The time that initialising and calibrating share."""

import time

from tokmend.model.recipe import Recipe


class Budget:
    def __init__(self, seconds: float, recipe: Recipe, spent: float = 0.0) -> None:
        self.seconds = seconds
        self._now = time.monotonic if recipe.clock == "wall" else time.process_time
        self._start = self._now() - spent

    @property
    def spent(self) -> float:
        return self._now() - self._start

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    @property
    def fraction(self) -> float:
        return min(self.spent / self.seconds, 1.0) if self.seconds else 1.0

    def charge(self, seconds: float) -> None:
        """Count the time of an earlier attempt."""
        self._start -= seconds
