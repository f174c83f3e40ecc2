"""Watches Workloads, and says where each job stands with Kueue."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from controller.diagnosis.requests import cannot_watch
from controller.job.demand import Demand, Placement, RolePlacement
from controller.job.errors import InvalidJobError
from controller.job.job import Job
from controller.job.pod import Pod
from controller.job.wiring import Wiring
from controller.kube import clock
from controller.kube.objects import Json
from controller.runtime.informer import Availability, Change, Watch
from controller.runtime.workqueue import Priority
from controller.schedulers import Claim, QueueSnapshot
from controller.schedulers.common.causes import QUEUE_REQUIRED
from controller.schedulers.common.reservations import Reservations
from controller.schedulers.kueue import causes, edits, equal_workloads, growth, objects
from controller.schedulers.kueue import workload as wanted
from controller.schedulers.kueue.catalog import DEFAULT_QUEUE, Catalog
from controller.schedulers.kueue.equivalence import asks_for, is_understated
from controller.schedulers.kueue.multikueue import manager, worker
from controller.schedulers.kueue.placement import place
from controller.schedulers.kueue.queue_requirement import QueueRequirement
from controller.schedulers.kueue.queues import never_fits, why_queued
from controller.schedulers.kueue.reservation import phase, reservation
from controller.schedulers.kueue.starvation import Starving, is_starved
from controller.schedulers.kueue.workload import NAME
from controller.schedulers.kueue.writes import Writes
from statemachine.facts import Grant, Phase, Queueing, Reservation, Starvation
from statemachine.notes import QUEUED, SUSPENDED, Note
from statemachine.priority import resolve
from statemachine.record import QueueRef

# Kueue has an integration of its own for the jobs of this API group, which may be turned on.
_INTEGRATED_GROUP = "sparkoperator.k8s.io"
_MANAGED = f"{objects.PREFIX}managed"  # on the pods that its pod integration has taken


@dataclass(frozen=True, slots=True)
class _Request:
    """What a job's labels and its spec ask for."""

    queue: str
    time_limit: int | None
    pod_sets: list[Json] = field(default_factory=list)  # empty if the job is invalid
    invalid: str | None = None


class Kueue:
    def __init__(self, wiring: Wiring, *, gate_fixed_size: bool) -> None:
        self._gate_fixed_size = gate_fixed_size
        self._requirement = QueueRequirement(wiring.caches.api)
        self._starving = Starving(lambda own: self.reservations.wake(own, Priority.NORMAL))
        self._catalog = Catalog(wiring.caches, wiring.wake_all, self._starving.queue_changed)
        indexers = {
            "inadmissible": equal_workloads.inadmissible,
            "unjudged": equal_workloads.unjudged,
        }
        decode, wake_all = objects.read_workload, wiring.wake_all
        watch = Watch(objects.WORKLOAD, decode, self._changed, wake_all, indexers=indexers)
        self.reservations: Reservations[objects.Workload] = Reservations(
            wiring, growth.WORKLOADS, watch, concerns_others=equal_workloads.inadmissible
        )

    async def claim(self, job: Job) -> Claim:
        namespace = job.metadata.namespace
        if _queue_label(job) or self._implied_queue(job) or self._claimed_by_integration(job):
            return Claim(taken=True)
        waiting = job.record is None or not (job.record.launched or job.record.outcome)
        if waiting and not self.reservations.unwatched(job):
            await self._requirement.probe(job)
        if self._requirement.applies(namespace):
            return Claim(taken=True)
        forbidden = self._catalog.local_queues.availability(namespace) is Availability.FORBIDDEN
        return Claim(taken=False, warning=cannot_watch(objects.LOCAL_QUEUE) if forbidden else None)

    async def observe(self, job: Job, pods: Sequence[Pod], *, begun: bool) -> QueueSnapshot:
        if theirs := self._claimed_by_integration(job):
            note = causes.CLAIMED.about(workload=theirs.metadata.name)
            warnings = (
                (note,) if begun or job.suspended else ()
            )  # its note says something else then
            queue = QueueRef(NAME, theirs.spec.queue_name)
            return QueueSnapshot(Queueing(queue, hold=note, unwatched=True, warnings=warnings))

        unwatched, request = self.reservations.unwatched(job), self._request(job)
        found = [] if unwatched else self.reservations.of(job)
        workloads = {each.metadata.name: await self._owned(job, each) for each in found}
        for uid in filter(None, map(growth.preemptor_uid, found)):
            await self.reservations.cache.fetch_by_uid(job.key, uid)
        own = workloads.get(wanted.workload_name(job.key))
        further = [each for each in workloads.values() if each is not own]
        grants = self._grants(own, further)
        # An attempt that has begun is not compared with the present spec.
        current = bool(own and request.pod_sets and (begun or asks_for(own, request.pod_sets)))
        unfinished = [each for each in workloads.values() if not each.holds("Finished")]
        cluster_queue = (own and own.cluster_queue) or self._catalog.leads_to(
            job.metadata.namespace, request.queue
        )
        writes = Writes(
            self.reservations,
            job,
            pods,
            workloads,
            request.pod_sets,
            self._catalog.flavors_of,
            unmarked=self.reservations.unmarked(job, unfinished),
            superfluous=self._superfluous(job),
            understated=own is not None and current and not begun and is_understated(own),
            multikueue_checks=self._catalog.multikueue_checks,
            dispatches=self._catalog.dispatches(cluster_queue),
        )
        priority_label = job.metadata.labels.get(objects.PRIORITY_LABEL, "")
        gates = job.demand and wanted.gates_executors(job.demand, fixed_too=self._gate_fixed_size)
        queueing = Queueing(
            QueueRef(NAME, request.queue, cluster_queue=cluster_queue),
            self._reservation(own, cluster_queue, current=current) if own else None,
            priority=resolve(priority_label, wanted.pod_class(job.demand), self._catalog.classes),
            time_limit=request.time_limit,
            gates=objects.gates_of(job.metadata),
            hold=self._hold(job, request, begun=begun),
            available_since=self.reservations.available_since(job),
            needs_repair=writes.needs_repair,
            unwatched=unwatched,
            unlabelled=bool(request.queue) and not _queue_label(job),
            warnings=self.reservations.watch_warnings(job, begun=begun) or _pods_taken(job, pods),
            gates_executors=bool(gates),
            starvation=self._starvation(own, further, grants, pods) if own else None,
            grants=tuple(grants),
            changes_at=clock.next_of(map(equal_workloads.skipped_at, further)),
        )
        queueing = _in_fleet(queueing, writes, own)
        if own is None or queueing.reservation is None:
            return QueueSnapshot(queueing, request.invalid, perform=writes.perform)
        queue_missing = queueing.reservation.note.is_one_of(causes.QUEUE_NOT_FOUND)
        if job.policy.restarts.always and job.demand and queueing.reservation.admits:
            queueing = self._with_next_gang(queueing, own, job.demand, request)
        return QueueSnapshot(
            queueing,
            request.invalid,
            reserved=growth.held(grants),
            queue_missing=queue_missing,
            placement=partial(self._placement, own, job.demand) if job.demand else dict,
            placement_under=lambda grant, pod: self._placement_under(workloads[grant], pod),
            perform=writes.perform,
        )

    async def _owned(self, job: Job, workload: objects.Workload) -> objects.Workload:
        """One that a manager has sent ahead gets its owner and finalizer before any pod exists."""
        if workload.metadata.owner or not self.reservations.wiring.proceed(job.key, "own it"):
            return workload
        patch = {"metadata": wanted.ownership(job)}
        return objects.read_workload(
            await self.reservations.cache.patch(job.key, workload.metadata, patch)
        )

    def _reservation(
        self, own: objects.Workload, cluster_queue: str, *, current: bool
    ) -> Reservation:
        """With a better reason than Kueue's, where it gives none or names only a UID."""
        found = reservation(own, self._judged_equal(own), current=current)
        queue = self._catalog.cluster_queue(cluster_queue)
        if found.phase is Phase.EVICTED and found.note.reason == causes.PREEMPTED.reason:
            return replace(found, note=causes.preempted(own, self._preemptor(own)))
        if queue and found.phase is Phase.PENDING and found.note.is_one_of(QUEUED):
            return replace(found, note=why_queued(own, queue, self._catalog.cohorts) or found.note)
        return found

    def _with_next_gang(
        self, queueing: Queueing, own: objects.Workload, demand: Demand, request: _Request
    ) -> Queueing:
        # An edit that comes with another queue is judged there.
        if not request.pod_sets or request.queue != own.spec.queue_name:
            return queueing
        queue = self._catalog.cluster_queue(own.cluster_queue)
        needs = wanted.least_needed(request.pod_sets)
        return replace(
            queueing,
            next_gang=edits.next_gang(own, demand, request.pod_sets),
            never_fits=never_fits(needs, queue, request.queue, self._catalog.cohorts)
            if queue
            else None,
        )

    def _request(self, job: Job) -> _Request:
        """What an edit has made invalid stays as the Workload has it."""
        own = self._own(job)
        queue = self._implied_queue(job) if own or not _queue_label(job) else ""
        limit = own.spec.maximum_execution_time_seconds if own else None
        try:
            queue = wanted.queue_name(job) or queue
            limit = wanted.time_limit(job)
            return _Request(queue, limit, wanted.pod_sets(job, job.demand) if job.demand else [])
        except InvalidJobError as error:
            return _Request(queue, limit, invalid=str(error))

    def _hold(self, job: Job, request: _Request, *, begun: bool) -> Note | None:
        if hold := self.reservations.hold(job, wanted.workload_name(job.key)):
            return hold
        if job.type.resource.group == _INTEGRATED_GROUP and job.suspended and not self._own(job):
            # Kueue's integration suspends what it claims, and would take our Workload for its own.
            return SUSPENDED
        if not (request.queue or request.invalid):
            return QUEUE_REQUIRED
        if begun and any(not each.holds("Finished") for each in self.reservations.foreign(job)):
            return QUEUED  # the operator that launched it has reserved its quota already
        return None

    def _own(self, job: Job) -> objects.Workload | None:
        name = wanted.workload_name(job.key)
        return next((w for w in self.reservations.of(job) if w.metadata.name == name), None)

    def _implied_queue(self, job: Job) -> str:
        """The queue of a job without the label. It keeps the one it had until it names another."""
        if own := self._own(job):
            return own.spec.queue_name
        if job.record and job.record.queue.scheduler == NAME and job.record.queue.name:
            return job.record.queue.name
        return DEFAULT_QUEUE if self._catalog.has_default_queue(job.metadata.namespace) else ""

    def _claimed_by_integration(self, job: Job) -> objects.Workload | None:
        if job.type.resource.group != _INTEGRATED_GROUP:
            return None
        return next(iter(self.reservations.foreign(job)), None)

    def _superfluous(self, job: Job) -> list[objects.Workload]:
        """What Kueue's pod integration made for a gated driver before we took that over."""
        if not job.type.driver_is_job or _MANAGED in job.metadata.labels:
            return []
        return [each for each in self.reservations.foreign(job) if not each.holds("Finished")]

    def _grants(self, own: objects.Workload | None, further: list[objects.Workload]) -> list[Grant]:
        grants = [growth.grant(each, self._preemptor(each)) for each in further]
        if own and own.assignments and not own.holds("Finished"):
            grants.append(growth.own_grant(own))
        return sorted(grants, key=lambda grant: grant.growth)

    def _preemptor(self, victim: objects.Workload) -> objects.Workload | None:
        if not (uid := growth.preemptor_uid(victim)):
            return None
        return next((each for each in self.reservations.cache if each.metadata.uid == uid), None)

    def _starvation(
        self,
        own: objects.Workload,
        further: list[objects.Workload],
        grants: list[Grant],
        pods: Sequence[Pod],
    ) -> Starvation | None:
        names = {grant.name for grant in grants if grant.inadmissible}
        inadmissible = [each for each in further if each.metadata.name in names]
        spare = any(grant.count for grant in grants)  # which it gives up before it is judged
        if spare or not (own.cluster_queue and inadmissible and is_starved(pods)):
            self._starving.forget(own)
            return None
        queue = self._catalog.cluster_queue(own.cluster_queue)
        return self._starving.judge(own, growth.held(grants), inadmissible, queue)

    def _placement(self, own: objects.Workload, demand: Demand) -> Placement:
        flavors = self._catalog.flavors_of(own)
        placed = {each.name: place(each, own, flavors) for each in demand.pod_sets}
        return wanted.with_gates(demand, placed, fixed_too=self._gate_fixed_size)

    def _placement_under(self, workload: objects.Workload, executor: Pod) -> RolePlacement:
        # It may be paid for out of a Workload that was made for the driver.
        pod_set = replace(growth.pod_set(executor), name=workload.spec.pod_sets[-1].name)
        return place(pod_set, workload, self._catalog.flavors_of(workload))

    def _judged_equal(self, own: objects.Workload) -> objects.Workload | None:
        namespace, signature = own.metadata.namespace, equal_workloads.unjudged(own)
        return next(iter(self.reservations.cache.find(namespace, "inadmissible", signature)), None)

    def _changed(self, change: Change[objects.Workload]) -> None:
        old, new, urgency = change.old, change.new, _urgency(change)
        if old and not (new and new.assignments):
            self._starving.forget(old)
        for workload in filter(None, (old, new)):
            self.reservations.wake(workload, urgency)

        before = equal_workloads.inadmissible(old) if old else None
        now = equal_workloads.inadmissible(new) if new else None
        if before != now and not change.initial:
            namespace = change.latest.metadata.namespace
            for equal in self.reservations.cache.find(namespace, "unjudged", before or now):
                self.reservations.wake(equal, Priority.BACKGROUND)


def _in_fleet(queueing: Queueing, writes: Writes, own: objects.Workload | None) -> Queueing:
    job, checks = writes.job, writes.multikueue_checks
    if job.is_copy:
        return worker.as_worker(queueing, job, own, writes.pod_sets)
    if checks or job.handover or (own and own.status.cluster_name):
        return manager.as_manager(queueing, job, own, checks, dispatches=writes.dispatches)
    return queueing


def _queue_label(job: Job) -> str:
    return job.metadata.labels.get(job.type.queue_label, "")


def _urgency(change: Change[objects.Workload]) -> Priority:
    before, now = (phase(each) if each else None for each in (change.old, change.new))
    started = change.new is not None and change.new.holds("PodsReady")
    if now is not before and (now is Phase.EVICTED or (now is Phase.ADMITTED and not started)):
        return Priority.URGENT
    if change.initial:
        return Priority.BACKGROUND
    return Priority.QUEUED if now in (Phase.PENDING, Phase.RESERVED) else Priority.NORMAL


def _pods_taken(job: Job, pods: Sequence[Pod]) -> tuple[Note, ...]:
    if not any(_MANAGED in pod.metadata.labels for pod in pods):
        return ()
    if job.type.driver_is_job:
        return (causes.OWN_PODS_TAKEN,)
    resource = job.type.resource
    framework = f"{resource.kind}.{resource.api_version.rpartition('/')[2]}.{resource.group}"
    return (causes.PODS_TAKEN.about(framework=framework),)
