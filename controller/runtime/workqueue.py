"""A queue of keys to reconcile. It belongs to one event loop, so it needs no locks."""

import asyncio
import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, NamedTuple

from controller.runtime.lanes import K, Lanes, Priority

__all__ = ["K", "Priority", "Work", "WorkQueue"]


@dataclass(frozen=True, slots=True)
class Work(Generic[K]):
    key: K
    priority: Priority
    waited: float


class _Timer(NamedTuple):
    handle: asyncio.Handle
    when: float
    priority: Priority


class WorkQueue(Generic[K]):
    def __init__(
        self,
        first_backoff: float = 0.1,
        max_backoff: float = 60,
        group_of: Callable[[K], Hashable] = lambda _: None,
    ) -> None:
        """The groups that `group_of` sorts keys into take turns."""
        # Keys that need a pass, each with its best priority and the time it was first asked for.
        self._wanted: dict[K, tuple[Priority, float]] = {}
        # Keys that a worker holds. One may be wanted too: it then runs once more, afterwards.
        self._held: set[K] = set()
        # Exactly the keys that are wanted and not held.
        self._lanes = Lanes(group_of)
        # Passes that are needed already, and have been put off.
        self._timers: dict[K, _Timer] = {}
        # Passes that time alone will make necessary.
        self._deadlines: dict[K, asyncio.Handle] = {}
        self._failures: dict[K, int] = {}
        self._first_backoff = first_backoff
        self._max_backoff = max_backoff
        self._changed = asyncio.Event()
        self._closed = False

    def depth(self, priority: Priority) -> int:
        return self._lanes.depth(priority)

    def busy(self) -> bool:
        return bool(self._wanted or self._held)

    def add(self, key: K, priority: Priority = Priority.NORMAL) -> None:
        """Ask for a pass. Asking again before it starts can only raise its priority."""
        if key in self._timers:
            priority = min(priority, self._timers[key].priority)
        before, since = self._wanted.get(key) or (None, asyncio.get_running_loop().time())
        if before is not None and before <= priority:
            return
        self._wanted[key] = (priority, since)
        if key not in self._held:
            if before is not None:
                self._lanes.remove(key, before)
            self._lanes.add(key, priority)
            self._changed.set()

    def add_after(self, key: K, delay: float, priority: Priority) -> None:
        """Ask for a pass in `delay` seconds. An earlier pass takes its place, and its priority."""
        loop = asyncio.get_running_loop()
        when = loop.time() + delay
        if timer := self._timers.get(key):
            timer.handle.cancel()
            when, priority = min(when, timer.when), min(priority, timer.priority)
        self._timers[key] = _Timer(loop.call_at(when, self.add, key, priority), when, priority)

    def set_deadline(self, key: K, delay: float | None) -> None:
        """Ask for a pass in `delay` seconds, in place of the key's last deadline.

        Earlier passes keep their own priority, since nothing is due until then.
        """
        if last := self._deadlines.pop(key, None):
            last.cancel()
        if delay is not None:
            self._deadlines[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    def backoff(self, key: K) -> float:
        """Count a failure, and return how long to wait before the next try."""
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        delay = min(self._first_backoff * 2.0 ** min(failures, 32), self._max_backoff)
        return delay * random.uniform(0.8, 1)

    def forgive(self, key: K) -> None:
        self._failures.pop(key, None)

    async def take(self, lowest: Priority = Priority.BACKGROUND) -> Work[K] | None:
        """The next key of at least this priority, held until `done`. None once closed."""
        while not self._closed:
            if (key := self._lanes.pop(lowest)) is not None:
                priority, since = self._wanted.pop(key)
                self._held.add(key)
                if key in self._timers:
                    self._timers.pop(key).handle.cancel()
                return Work(key, priority, asyncio.get_running_loop().time() - since)
            self._changed.clear()
            await self._changed.wait()
        return None

    def done(self, key: K) -> None:
        self._held.remove(key)
        if key in self._wanted:
            self._lanes.add(key, self._wanted[key][0])
            self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()
