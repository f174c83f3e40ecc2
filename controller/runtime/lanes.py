"""The order in which waiting keys are served.

Groups take turns, and a group spends its turn on its most urgent key. So however much work one
group has, and however urgent, it costs another a single turn. Background keys wait for all others.
"""

import enum
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Priority(enum.IntEnum):
    """The lowest number goes first."""

    URGENT = 0
    NORMAL = 1
    BULK = 2  # new jobs
    # Jobs that go on waiting in their queue. A burst gets its places in the queue before their
    # statuses are brought up to date, and one pass then covers all that has happened to each.
    QUEUED = 3
    BACKGROUND = 4


class Lanes(Generic[K]):
    def __init__(self, group_of: Callable[[K], Hashable]) -> None:
        self._group_of = group_of
        # For each priority, each group's keys in order of arrival. No lane is empty.
        self._lanes: list[dict[Hashable, OrderedDict[K, None]]] = [{} for _ in Priority]
        # For each priority, the groups that have a key of at least that priority, in turn.
        self._turns: list[OrderedDict[Hashable, None]] = [OrderedDict() for _ in Priority]

    def depth(self, priority: Priority) -> int:
        return sum(map(len, self._lanes[priority].values()))

    def add(self, key: K, priority: Priority) -> None:
        group = self._group_of(key)
        self._lanes[priority].setdefault(group, OrderedDict())[key] = None
        for turns in self._turns[priority:]:
            turns.setdefault(group)

    def remove(self, key: K, priority: Priority) -> None:
        group = self._group_of(key)
        del self._lanes[priority][group][key]
        if not self._lanes[priority][group]:
            del self._lanes[priority][group]
        for lanes, turns in zip(self._lanes, self._turns, strict=True):
            if group in lanes:
                break
            turns.pop(group, None)

    def pop(self, lowest: Priority) -> K | None:
        """The next key of at least this priority."""
        turns = self._turns[min(lowest, Priority.QUEUED)] or self._turns[lowest]
        if not turns:
            return None
        group = next(iter(turns))
        turns.move_to_end(group)
        priority = next(each for each in Priority if group in self._lanes[each])
        key = next(iter(self._lanes[priority][group]))
        self.remove(key, priority)
        return key
