"""What the adapter keeps in memory about one job. After a restart it is simply found out again."""

from dataclasses import dataclass, field

from controller.schedulers.yunikorn.dry_runs import DryRun
from statemachine.policy import NEVER


@dataclass
class Timers:
    """For what is normal for a moment, and a fault if it lasts."""

    now: float = 0
    next_due: float = NEVER
    _began: dict[str, float] = field(default_factory=dict)
    _earlier: dict[str, float] = field(default_factory=dict)

    def begin_pass(self, now: float) -> None:
        """A state that this pass does not ask about has ended."""
        self.now, self.next_due, self._earlier, self._began = now, NEVER, self._began, {}

    def lasted(self, state: str, seconds: float) -> bool:
        self._began[state] = self._earlier.get(state, self.now)
        return self.passed(self._began[state] + seconds)

    def passed(self, moment: float) -> bool:
        if moment > self.now:
            self.wake_at(moment)
        return moment <= self.now

    def wake_at(self, moment: float) -> None:
        self.next_due = min(self.next_due, moment)


@dataclass
class Memory:
    uid: str
    timers: Timers = field(default_factory=Timers)
    dry_run: DryRun | None = None
    stem: str = ""
    waits: bool = False
    held_back: bool = False  # we have deleted placeholders, and will replace them
    gave_way_in: tuple[float, int] = (0, 0)  # the last standoff
    had_placeholders: str = ""  # the UID of the last driver that was seen with some
    failure: tuple[str, str, str] | None = None  # an application, and YuniKorn's reason and message
    refused: str = ""  # the UID of the last driver whose placeholders YuniKorn failed to create
    refusals: int = 0  # such drivers since the job was last admitted
    refused_at: float = -NEVER  # when there last were too many of them for chance
    without_gang: bool = False  # its only driver has lost its placeholders by chance
