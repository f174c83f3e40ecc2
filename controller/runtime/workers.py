"""Workers take keys from the queue. This is the one place that decides when to try again."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic

import structlog

from controller.kube.errors import ApiError, KubeError
from controller.kube.throttle import urgent
from controller.runtime.workqueue import K, Priority, Work, WorkQueue

log = structlog.get_logger()


class RetryError(Exception):
    """An expected failure. The next try follows the backoff, but comes `within` seconds at most."""

    def __init__(self, message: str, within: float | None) -> None:
        super().__init__(message)
        self.within = math.inf if within is None else within


@dataclass
class Workers(Generic[K]):
    queue: WorkQueue[K]
    # Reads the present state of a key and acts on it. Returns the seconds until it must run again
    # even if nothing changes, or raises.
    reconcile: Callable[[K], Awaitable[float | None]]
    general: int
    # Workers that take only urgent keys, which therefore never wait for other work to finish.
    reserved: int
    # Whether the caches have yet to see a write of this key's last pass.
    behind: Callable[[K], bool] = lambda _: False
    # Told of each pass: its result and its seconds.
    observer: Callable[[Work[K], str, float], None] = lambda *_: None
    # Finds out what became of this key's writes that got no clear answer.
    resolve_unanswered: Callable[[K], Awaitable[None]] = lambda _: asyncio.sleep(0)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def run(self) -> None:
        """Returns once the queue is closed and the passes under way have finished."""
        async with asyncio.TaskGroup() as tasks:
            for lowest in [Priority.BACKGROUND] * self.general + [Priority.URGENT] * self.reserved:
                tasks.create_task(self._work(lowest))

    async def _work(self, lowest: Priority) -> None:
        while work := await self.queue.take(lowest):
            urgent.set(work.priority is Priority.URGENT)
            started = time.perf_counter()
            try:
                result = await self._process(work)
            finally:
                self.queue.done(work.key)
            self.observer(work, result, time.perf_counter() - started)
            # A pass that wrote nothing never awaited, and a run of them would starve the watches.
            # Unless they are urgent they take turns, so an answer waits for one of them at most.
            takes_turns = work.priority is not Priority.URGENT and not self.behind(work.key)
            async with self._turn if takes_turns else contextlib.nullcontext():
                await asyncio.sleep(0)

    async def _process(self, work: Work[K]) -> str:
        within, result = math.inf, "error"
        try:
            await self.resolve_unanswered(work.key)
            if self.behind(work.key):
                # The write's own event normally brings the key back much sooner.
                self.queue.add_after(work.key, 1, work.priority)
                return "postponed"
            delay = await self.reconcile(work.key)
        except RetryError as error:
            within, result = error.within, "retry"
            log.warning("will retry", key=str(work.key), error=str(error))
        except KubeError as error:
            # The object changed or went while we decided, and a watch is about to say so.
            if isinstance(error, ApiError) and (error.conflict or error.not_found):
                result = "conflict"
            else:
                log.warning("request failed", key=str(work.key), error=str(error))
        except Exception:
            log.exception("reconcile failed", key=str(work.key))
        else:
            self.queue.forgive(work.key)
            self.queue.set_deadline(work.key, delay)
            return "ok"
        self.queue.add_after(work.key, min(self.queue.backoff(work.key), within), work.priority)
        return result
