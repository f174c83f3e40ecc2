"""Where one job stands with YuniKorn in one pass: about to ask, asking, or admitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from controller.diagnosis.requests import cannot_watch
from controller.job.demand import Demand, Placement
from controller.job.errors import InvalidJobError
from controller.job.job import Job
from controller.job.metadata import APPLICATION_ID
from controller.job.pod import Pod
from controller.kube.events import Event
from controller.kube.quantities import Amounts
from controller.runtime.informer import Availability
from controller.schedulers import QueueSnapshot
from controller.schedulers.common.causes import CLUSTER_FULL
from controller.schedulers.common.nodes import Nodes
from controller.schedulers.common.waiting_pods import shortage
from controller.schedulers.yunikorn import causes, partial_gangs
from controller.schedulers.yunikorn.application import Application, placed_at
from controller.schedulers.yunikorn.memory import Memory
from controller.schedulers.yunikorn.metadata import APP_ID, NAME, QUEUE
from controller.schedulers.yunikorn.planner import Planner, warnings
from controller.schedulers.yunikorn.progress import Progress
from controller.schedulers.yunikorn.request import Request, requests
from controller.schedulers.yunikorn.resource_quotas import WaitingJob
from controller.schedulers.yunikorn.restarts import Restarts
from controller.schedulers.yunikorn.taskgroups import has_own_groups, task_groups
from controller.schedulers.yunikorn.watches import Watched
from controller.schedulers.yunikorn.writes import Writes
from statemachine.facts import Mode, Phase, Queueing, Reservation, ReservationSpec
from statemachine.notes import QUEUED, Note
from statemachine.record import QueueRef, State

# In seconds.
_AFTER_REFUSAL = 60
_STANDOFF = 5
_FOR_PLACEHOLDERS = 30
_LATELY = 300

# How often YuniKorn may fail to create a job's placeholders before the job waits to ask again.
# Once can be another pod that has just filled a ResourceQuota.
_FAILURES_IGNORED, _FAILURES_IGNORED_IF_BUSY = 1, 5

_REFUSED = causes.PLACEHOLDERS_NOT_ALLOWED.about(
    detail="it could not create them, and only its log says why"
)


def may_ask(job: Job) -> bool:
    state = job.record.state if job.record else State.SUBMITTED
    waits = state in (State.SUBMITTED, State.PENDING_ADMISSION)
    return waits and job.demand is not None and not job.suspended


@dataclass(frozen=True)
class _Verdict:
    reservation: Reservation | None = None
    hold: Note | None = None
    rejection: Note | None = None
    shortage: Note | None = None
    permit: tuple[Job, Request] | None = None  # the job as large as it will be, and how it asks
    replace_missing: bool = False  # placeholders
    spare: Sequence[Pod] = ()  # placeholders to delete
    marked: Sequence[Pod] = ()  # pods to take the task groups from


@dataclass
class Assessment:
    job: Job
    pods: Sequence[Pod]  # as the job's kind sees them
    application_id: str
    planner: Planner
    nodes: Nodes
    watched: Watched
    memory: Memory
    in_progress: partial_gangs.GangsInProgress
    restarts: Restarts

    def __post_init__(self) -> None:
        job = self.job
        self.driver = next((pod for pod in self.pods if pod.leads), None)
        self.launched = job.record is not None and job.record.launched
        self.can_ask_again = not job.type.driver_is_job
        self.invalid: str | None = None
        try:
            self.wanted_queue = self.planner.queue(job)
        except InvalidJobError as error:
            self.wanted_queue, self.invalid = "", str(error)

    @cached_property
    def application(self) -> Application:
        return self.watched.application(self.memory.stem)

    @cached_property
    def queue(self) -> str:
        """YuniKorn reads it once. A driver that is the job can be relabelled afterwards."""
        if self.driver is None:
            return self.wanted_queue
        sources = [] if self.can_ask_again else self.application.placeholders
        return next(iter(sources), self.driver).metadata.labels.get(QUEUE, "")

    def snapshot(self) -> QueueSnapshot:
        job, driver = self.job, self.driver
        if self.application.has_live_driver or not may_ask(job):
            self.watched.quota_queue.leave(job.key)
        verdict = self._with_driver(driver) if driver else self._without_driver()
        queueing = Queueing(
            QueueRef(NAME, self.queue, unconfirmed=True),
            verdict.reservation,
            Mode.DRIVER_POD,
            hold=verdict.hold,
            rejection=verdict.rejection,
            needs_repair=bool(verdict.replace_missing or verdict.spare or verdict.marked),
            warnings=self._warnings(),
            shortage=verdict.shortage,
            changes_at=self.memory.timers.next_due,
        )
        running = driver is not None and driver.bound and not driver.status.ended
        repairs = (verdict.replace_missing, verdict.spare, verdict.marked)
        writes = Writes(job, self.watched.pods, self.application, *repairs)
        return QueueSnapshot(
            queueing,
            self.invalid,
            reserved=self._gang_size() if running else {},
            placement=partial(self._placement, verdict),
            perform=writes.perform,
        )

    def _gang_size(self) -> Amounts:
        if request := self.application.request:
            return request.reserved
        return self.job.demand.total if self.job.demand else {}

    def _placement(self, verdict: _Verdict) -> Placement:
        job, request = verdict.permit or (self.job, None)
        placement = self.planner.placement(job, self.application_id, request)
        if self.driver and self.driver.metadata.labels.get(APPLICATION_ID) != self.application_id:
            # The rest of its objects must name the id that the driver was built with.
            return {role: replace(each, application_id="") for role, each in placement.items()}
        return placement

    def _reservation(self, phase: Phase = Phase.PENDING) -> Reservation:
        spec, executors = ReservationSpec(self.queue), self.job.initial_executors
        stored = bool(self.application.placeholders)
        return Reservation("", phase, QUEUED, spec, stored=stored, executors=executors)

    def _left_over(self) -> _Verdict:
        placeholders = self.application.placeholders
        return _Verdict(replace(self._reservation(), current=False) if placeholders else None)

    def _expired(self, cause: Note) -> _Verdict:
        return _Verdict(replace(self._reservation(), expired=cause))

    # About to ask

    def _without_driver(self) -> _Verdict:
        if self.launched:  # a master's pod may be replaced, and its cluster is admitted still
            return _Verdict(self._reservation(Phase.ADMITTED))
        if self.application.has_live_driver:  # the kind's own watch is behind
            return _Verdict(hold=QUEUED)
        if self.application.placeholders or self.invalid or not may_ask(self.job):
            return self._left_over()

        dry_run, timers = self.memory.dry_run, self.memory.timers
        if dry_run is None or not timers.passed(self.restarts.recovered_at):
            return _Verdict(hold=QUEUED)
        if not timers.passed(self.memory.refused_at + _AFTER_REFUSAL):
            return _Verdict(hold=_REFUSED)
        if dry_run.refusal:
            timers.wake_at(max(dry_run.valid_until, timers.now + 1))
            return _Verdict(hold=dry_run.refusal)
        return self._ask_for_room(dry_run.admitted)

    def _ask_for_room(self, demand: Demand) -> _Verdict:
        job = replace(self.job, demand=demand)
        groups, policy = task_groups(job, demand, self.application_id), self.planner.policy(job)
        ways = requests(demand, groups, policy, self.queue, own=has_own_groups(job))
        since = job.record.queued_at if job.record else job.metadata.created
        prepaid = {} if self.can_ask_again else ways[0].driver
        answer = self.watched.quota_queue.ask(
            job.key, WaitingJob(self.memory.stem, since, ways, prepaid)
        )
        if isinstance(answer, Request):
            return _Verdict(permit=(job, answer))
        return _Verdict(hold=answer if answer else QUEUED)

    # Asking

    def _with_driver(self, driver: Pod) -> _Verdict:
        request = self.application.request
        if self.application.placeholders:
            self.memory.had_placeholders = driver.metadata.uid
        policy = request.policy if request else self.planner.policy(self.job)
        failed = any(event.action == causes.CREATE_FAILED for event in self._events(driver))
        progress = Progress(self.job, driver, self.application, policy, self.memory.timers, failed)
        if self.launched:
            self.memory.refusals = 0
            return self._running(progress)
        if driver.live and progress.hard and (verdict := self._while_recovering(driver)):
            return verdict
        if progress.admitted():
            return _Verdict(self._reservation(Phase.ADMITTED))
        if driver.metadata.deletion_timestamp:
            return self._left_over()
        if self._moved and self.can_ask_again:
            return self._expired(causes.QUEUE_CHANGED)
        return self._deactivation(progress) or self._incomplete(progress) or self._waiting(progress)

    def _while_recovering(self, driver: Pod) -> _Verdict | None:
        """Keeps the gang one placeholder short, which unlike a new request keeps its turn."""
        application, memory = self.application, self.memory
        if memory.timers.passed(self.restarts.recovered_at):
            return None
        if driver.bound or application.complete:  # we were too late
            return self._expired(causes.PLACED_IN_RECOVERY) if self.can_ask_again else None
        memory.held_back, since = True, math.floor(self.restarts.started_at)
        placed_in_recovery = [pod for pod in application.placed if placed_at(pod) >= since]
        waiting = [] if application.missing() else application.unplaced[-1:]
        return _Verdict(self._reservation(), spare=placed_in_recovery or waiting)

    @property
    def _moved(self) -> bool:
        return self.queue != self.wanted_queue and not self.invalid

    def _deactivation(self, progress: Progress) -> _Verdict | None:
        """If YuniKorn will not give this driver a gang."""
        driver, memory = progress.driver, self.memory
        failure = causes.failure(driver)
        if memory.failure and memory.failure[0] == driver.metadata.labels.get(APP_ID):
            failure = memory.failure[1:]
        if failure and failure[0] == causes.TIMED_OUT and self.can_ask_again:
            return self._expired(causes.REQUEST_TIMED_OUT)
        if failure:
            rejection = causes.rejection(*failure, self.queue)
            return _Verdict(self._reservation(), rejection=rejection)
        if not progress.lacks_gang():
            return None
        if not self.can_ask_again:
            return self._without_gang(driver)
        if progress.creation_failed and driver.metadata.uid != memory.refused:
            self._count_refusal(driver)
        return self._expired(causes.PLACEHOLDER_LOST)

    def _count_refusal(self, driver: Pod) -> None:
        memory = self.memory
        memory.refused, memory.refusals = driver.metadata.uid, memory.refusals + 1
        ignored = _FAILURES_IGNORED_IF_BUSY if self._quota_is_busy else _FAILURES_IGNORED
        if memory.refusals > ignored:
            memory.refused_at = memory.timers.now

    @property
    def _quota_is_busy(self) -> bool:
        """Then a refusal can be chance, and YuniKorn does not try again.

        A ResourceQuota turns a pod away with a conflict when others are created at the same moment.
        """
        watched = self.watched
        return any(watched.quotas) and self.memory.timers.now < watched.newest_placeholder + _LATELY

    def _without_gang(self, driver: Pod) -> _Verdict:
        """A driver that is the job starts as soon as it has a node, and stopping it loses the job.

        So it goes on where the refusal can have been chance.
        """
        memory = self.memory
        if self._quota_is_busy:
            memory.without_gang = True
        if not memory.without_gang:
            return _Verdict(self._reservation(), rejection=_REFUSED)
        return _Verdict(self._reservation(Phase.ADMITTED if driver.bound else Phase.PENDING))

    def _incomplete(self, progress: Progress) -> _Verdict | None:
        """If its gang has lost a part, or must give one back."""
        memory, others = self.memory, self.in_progress
        memory.held_back = memory.held_back and bool(self.application.missing())
        if progress.lost_placeholders(had_some=self._had_placeholders(progress.driver)):
            if self.can_ask_again and not memory.held_back:
                return self._expired(causes.PLACEHOLDER_LOST)
            return _Verdict(self._reservation(), replace_missing=True)

        if (gang := progress.partial_gang(self._contended_queue)) is None:
            return None
        now = memory.timers.now
        cause = partial_gangs.must_give_way(
            gang, others.partial.values(), others.needs.values(), now
        )
        if cause and self.can_ask_again:
            return self._expired(cause)
        if cause or self._lets_older_gang_try(gang):
            # Those that wait go first, or they would take the room. All are then replaced.
            memory.held_back = True
            to_delete = [*self.application.unplaced, *self.application.placed]
            return _Verdict(self._reservation(), spare=to_delete)
        others.partial[self.job.key] = gang
        memory.timers.wake_at(partial_gangs.next_review(gang, now))
        return None

    def _lets_older_gang_try(self, gang: partial_gangs.PartialGang) -> bool:
        """Once, and again whenever more room has come."""
        if (found := partial_gangs.standoff(gang, self.in_progress.partial.values())) is None:
            return False
        (oldest, held), (last_oldest, last_held) = found, self.memory.gave_way_in
        is_new = oldest != last_oldest or held > last_held
        if is_new and self.memory.timers.lasted("standoff", _STANDOFF):
            self.memory.gave_way_in = found
            return True
        return False

    def _waiting(self, progress: Progress) -> _Verdict:
        driver, placeholders = progress.driver, self.application.placeholders
        self._note_need(progress.driver_needs_room_since())
        finding = causes.why_waiting(placeholders or [driver])
        unanswered = self.application.missing() and not self._had_placeholders(driver)
        if finding.is_one_of(CLUSTER_FULL):
            finding = self.nodes.never_fits(self.job) or finding
        elif unanswered and self.memory.timers.lasted("no placeholders", _FOR_PLACEHOLDERS):
            finding = causes.NO_PLACEHOLDERS
        return _Verdict(replace(self._reservation(), note=finding))

    def _had_placeholders(self, driver: Pod) -> bool:
        """Or may have had, before we were watching."""
        unseen = driver.metadata.created < math.floor(self.watched.since)
        return unseen or self.memory.had_placeholders == driver.metadata.uid

    # Admitted

    def _running(self, progress: Progress) -> _Verdict:
        self._note_need(progress.gang_needs_room_since(self.pods))
        held = progress.held_by_queue(self.pods)
        return _Verdict(
            self._reservation(Phase.ADMITTED),
            shortage=shortage(self.job, self.pods, "its YuniKorn queue") if held else None,
            spare=progress.spare_placeholders(list(self.watched.quotas)),
            marked=progress.recovery_marks(),
        )

    @property
    def _contended_queue(self) -> str:
        """As shipped, YuniKorn has a queue for each namespace."""
        return self.queue or self.job.metadata.namespace

    def _note_need(self, since: float | None) -> None:
        if since:
            self.in_progress.needs[self.job.key] = partial_gangs.Need(self._contended_queue, since)

    def _events(self, driver: Pod) -> list[Event]:
        return list(self.watched.events.find(self.watched.namespace, "pod", driver.metadata.uid))

    def _warnings(self) -> tuple[Note, ...]:
        watched, driver = self.watched, self.driver
        notes = [
            cannot_watch(cache.resource)
            for cache in (watched.events, watched.quotas)
            if cache.availability(watched.namespace) is Availability.FORBIDDEN
        ]
        if driver and self.launched:
            notes += causes.losses(driver, self._events(driver))
        elif self._moved and not self.can_ask_again:
            notes.append(causes.QUEUE_FIXED)
        return tuple(dict.fromkeys((*warnings(self.job), *notes)))
