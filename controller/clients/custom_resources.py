"""Jobs that are custom resources, and whose pods we create."""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import structlog

from controller.clients import airflow
from controller.clients.base import JobClient
from controller.clients.edit_check import EditCheck, replaces_attempt
from controller.clients.urgency import urgency
from controller.diagnosis.requests import cannot_watch
from controller.diagnosis.setup import LAUNCHED_ELSEWHERE
from controller.job.demand import Placement
from controller.job.errors import InvalidJobError
from controller.job.handover import HANDOVER, annotation, is_for_multikueue
from controller.job.job import Handover, Job, Key, StoredJob, read_stored
from controller.job.metadata import MULTIKUEUE
from controller.job.record import has_admission
from controller.job.status import StatusUpdate
from controller.job.wiring import Wiring
from controller.kinds import Kind
from controller.kinds.read import read_job
from controller.kube import clock
from controller.kube.errors import KubeError
from controller.kube.objects import POD, STATEFUL_SET, Resource, read_partial
from controller.pods.creation import Creation
from controller.pods.drivers import DriverControl
from controller.pods.scope import Scope
from controller.pods.snapshot import PodSnapshot
from controller.pods.statefulsets import StatefulSetControl
from controller.runtime.cache import Cache
from controller.runtime.informer import Availability, Change, Watch
from controller.runtime.workers import RetryError
from controller.runtime.workqueue import Priority
from statemachine.actions import Launch
from statemachine.notes import Note
from statemachine.record import Record, State, inherited

log = structlog.get_logger()

_OTHER_CRD = (
    "this CRD is not sparkgate's: jobs run, but status.admission, kubectl wait "
    "and, where the CRD lacks it, spec.suspend need the one in manifests/crds"
)
_SCHEMA_KEPT = 10  # seconds
# By what an attempt's driver is created as.
_POD_CONTROLS: dict[Resource | None, type[DriverControl | StatefulSetControl]] = {
    POD: DriverControl,
    STATEFUL_SET: StatefulSetControl,
}


class CustomResourceClient(JobClient):
    _jobs: Cache[StoredJob]

    def __init__(self, kind: Kind, wiring: Wiring) -> None:
        super().__init__(kind, wiring)
        self._type, self._adopt, self._wake = kind.type, wiring.adopt, wiring.wake
        self._defaults = wiring.defaults
        self._edits = EditCheck(self._api)
        self._caches, self._schema_read_at = wiring.caches, clock.now()
        self._stores_admission = self._has_managed_by = False
        ours, indexers = (
            {"labelSelector": wiring.selection.selector},
            {"task": airflow.task_instance},
        )
        self._jobs = wiring.caches.watch(
            Watch(kind.type.resource, read_stored, self._changed, wiring.wake_all, ours, indexers)
        )
        self._pods = _POD_CONTROLS[kind.type.leader](wiring, kind.type)

    async def start(self) -> None:
        """Reads the published schema, which unlike the CRD itself needs no permission."""
        resource, self._schema_read_at = self._type.resource, clock.now()
        with contextlib.suppress(KubeError):
            for name, schema in (await self._api.schemas(resource)).items():
                if name.endswith(f".{resource.kind}"):
                    self._stores_admission = b'"outlook"' in bytes(schema)  # new in format 2
                    self._has_managed_by = b'"managedBy"' in bytes(schema)
                    if b'"admission"' not in bytes(schema):
                        log.warning(_OTHER_CRD, crd=str(resource))

    def keys(self) -> Iterable[Key]:
        return map(self._key_of, self._jobs)

    async def prepare(self, key: Key) -> float | None:
        again = await self._pods.repair(key)
        # The job can be edited again during a check.
        while (job := self._edited_job(key)) and self._edits.is_due(job):
            children = self.kind.build(job, job.attempt + 1, {}, clock.now())
            children.give_to(job, job.attempt + 1, "")
            await self._edits.check(job, children)
        if job is None:
            self._edits.forget(key)
        return min(filter(None, (again, self._edits.next_check(key))), default=None)

    def job(self, key: Key) -> Job | None:
        stored = self._jobs.get(key.namespace, key.name)
        if stored is None:
            return None
        job = read_job(self.kind, stored, self._defaults(key.namespace))
        if (
            job.record is None
            and not job.foreign
            and self._pods.snapshot(Scope.of(job)).facts.old_drivers
        ):
            # Launched by an operator that has not yet said so.
            theirs = inherited(State.ADMITTED, clock.now())
            job = replace(job, foreign=LAUNCHED_ELSEWHERE, inherited=theirs)
        if self._adopt and job.inherited:
            return replace(
                job, foreign=None, inherited=replace(job.inherited, revision=job.revision)
            )
        if problem := self._edits.problem(job):
            return replace(job, invalid=problem)
        if tries := self._tries(stored):
            return replace(job, obsolete=airflow.newer_try(stored, tries))
        return job

    def _edited_job(self, key: Key) -> Job | None:
        stored = self._jobs.get(key.namespace, key.name)
        # A manager cannot try the pods out, since only its workers have what they need.
        if (
            stored is None
            or stored.metadata.generation == 1
            or HANDOVER in stored.metadata.annotations
        ):
            return None
        job = read_job(self.kind, stored, self._defaults(key.namespace))
        return job if replaces_attempt(job) else None

    def _tries(self, stored: StoredJob) -> Collection[StoredJob]:
        task = airflow.task_instance(stored)
        return self._jobs.find(stored.metadata.namespace, "task", task) if task else ()

    def obstacle(self, key: Key) -> Note | None:
        for cache in (self._jobs, *self._pods.caches):
            if cache.availability(key.namespace) is Availability.FORBIDDEN:
                return cannot_watch(cache.resource)
        return None

    async def pods(self, job: Job) -> PodSnapshot:
        scope = Scope.of(job)
        pods = self._pods.snapshot(scope)
        missing = pods.leader is None or pods.facts.broken
        if missing and job.record and not job.is_on_worker and self._may_have_leader(job.record):
            # Going on without a driver is too grave to take from a cache, or from a label.
            await self._pods.search(scope)
            return self._pods.snapshot(scope)
        return pods

    def _may_have_leader(self, record: Record) -> bool:
        unwatched = record.state is State.STOPPING and record.since < self._caches.announced_at
        return record.launched and (unwatched or record.state in (State.ADMITTED, State.RUNNING))

    async def launch(
        self, job: Job, action: Launch, reservation: str, placement: Placement
    ) -> tuple[Job, Mapping[str, bytes]]:
        try:
            children = self.kind.build(job, action.attempt, placement, clock.now())
        except InvalidJobError as error:  # a template file has changed during this pass
            raise RetryError(str(error), within=0) from error
        children.give_to(job, action.attempt, reservation)
        if action.request:
            children = self._pods.request(children)
        existing = self._pods.snapshot(Scope.of(job)).leader
        return job, await Creation(self._api, self._pods.caches[0], job).run(children, existing)

    async def hand_over(self, job: Job, record: Record, ended: str = "") -> Job:
        sets_it = record.is_waiting and not is_for_multikueue(job)
        if sets_it and not await self._crd_has_managed_by():
            return await super().hand_over(job, record)
        ended = ended or (job.handover.ended if job.handover else "")
        handover = Handover(job.metadata.uid, record, job.metadata.generation + sets_it, ended)
        patch = {"metadata": {"annotations": annotation(handover)}}
        spec = {"spec": {"managedBy": MULTIKUEUE}} if sets_it else {}
        answer = await self._jobs.patch(job.key, job.metadata, patch | spec)
        return replace(job.after_write(answer), handover=handover)

    async def _crd_has_managed_by(self) -> bool:
        if not self._has_managed_by and clock.now() > self._schema_read_at + _SCHEMA_KEPT:
            await self.start()
        return self._has_managed_by

    async def report(self, job: Job, update: StatusUpdate) -> Job | None:
        if job.record is None and job.handover and job.handover.record == update.record:
            # This first pass has stored the record in the handover. That write brings on another
            # pass, which knows the job's new generation and usually Kueue's answer too.
            return replace(job, record=update.record)
        return await super().report(job, update)

    async def _write_status(self, job: Job, update: StatusUpdate) -> bytes | None:
        expected = self._stores_admission
        answer = await super()._write_status(job, replace(update, stores_admission=expected))
        if answer is None or expected == has_admission(read_stored(answer).status):
            return answer
        # The CRD has been installed or replaced since we read its schema.
        self._stores_admission = not expected
        update = replace(update, stores_admission=not expected)
        return await super()._write_status(job.after_write(answer), update)

    def owners(self, key: Key) -> set[str]:
        return self._pods.owners(key)

    async def exists(self, key: Key, owner: str) -> bool:
        if self._jobs.availability(key.namespace) is Availability.MISSING:
            # A 404 for the whole API may be a proxy's. If it is true, the pods go by themselves.
            return self.leftovers(key, owner, 0).facts.undeleted
        raw = await self._api.get(self._type.resource, key.namespace, key.name)
        return raw is not None and read_partial(raw).metadata.uid == owner

    def leftovers(self, key: Key, owner: str, since: float) -> PodSnapshot:
        return self._pods.snapshot(Scope(key, owner, since))

    def _key_of(self, stored: StoredJob) -> Key:
        return Key(self._type.name, stored.metadata.namespace, stored.metadata.name)

    def _changed(self, change: Change[StoredJob]) -> None:
        stored = change.latest
        self._wake(self._key_of(stored), urgency(self.kind, change))
        if change.old is None and not change.initial:
            for earlier in self._tries(stored):
                self._wake(self._key_of(earlier), Priority.NORMAL)
