"""The manager's record, kept in an annotation of a job that goes to worker clusters.

MultiKueue copies the annotation to the worker, and the worker's status over the manager's. So the
annotation tells the worker where to go on from, and the manager which status is still of interest.
"""

from dataclasses import replace

import msgspec

from controller.job.job import Handover, Job
from controller.job.metadata import MULTIKUEUE
from controller.job.record import UNREADABLE, StoredRecord
from controller.kube.objects import Slim, parse_time
from statemachine.notes import QUEUED
from statemachine.record import Outcome, Record, Stage, State

HANDOVER = "sparkgate.io/handover"
_UNNAMED = "unknown"


class _Stored(Slim, omit_defaults=True):
    uid: str  # so that a copy of the job's manifest does not inherit it
    generation: int
    record: StoredRecord
    ended: str = ""


def annotation(handover: Handover) -> dict[str, str]:
    record = StoredRecord.of(handover.record)
    stored = _Stored(handover.uid, handover.generation, record, handover.ended)
    return {HANDOVER: msgspec.json.encode(stored).decode()}


def is_for_multikueue(job: Job) -> bool:
    return bool(msgspec.json.decode(job.spec).get("managedBy") == MULTIKUEUE)


def as_handed_over(job: Job, record: Record) -> Record:
    """The manager's record. If the annotation is lost, the worker's names the time of it."""
    if job.handover:
        return job.handover.record
    since = parse_time(record.dispatch.partition("/")[2]) or record.since
    waiting = replace(record, state=State.PENDING_ADMISSION, stage=Stage.UNLAUNCHED, launch=None)
    return replace(waiting, note=QUEUED, finding=None, outcome=None, dispatch="", since=since)


def is_up_to_date(job: Job, record: Record) -> bool:
    """In all that a worker would go on from."""
    if (known := job.handover) is None:
        return False
    same_state = known.id == replace(known, record=record).id and known.record.state is record.state
    same_counts = (known.record.attempt, known.record.command) == (record.attempt, record.command)
    return same_state and same_counts and known.generation == job.metadata.generation


def with_handover(job: Job) -> Job:
    if job.is_copy:
        return _on_worker(job, _read(job))
    if _has_another_jobs_status(job):
        job = replace(job, record=None, status=b"{}")
    handover = _read(job) if HANDOVER in job.metadata.annotations else None
    return _on_manager(job, handover) if handover else job


def with_revision_as_sent(job: Job) -> Job:
    """For a parsed job on the manager. What a worker's webhooks change in its copy is no edit."""
    handover, record = job.handover, job.record
    if not (handover and record and job.is_on_worker):
        return job
    # An edit can reach the worker ahead of its handover. Then only the worker's digest is right.
    sent = replace(handover.record.revision, generation=handover.generation)
    if record.revision.generation != sent.generation or job.revision.digest != sent.digest:
        return job
    return replace(job, record=replace(record, revision=sent))


def _has_another_jobs_status(job: Job) -> bool:
    """MultiKueue goes by name, so a job can get the status of a deleted one that had its name."""
    dispatch = job.record.dispatch if job.record else ""
    is_ours = dispatch.partition("/")[0] in ("", _UNNAMED, job.metadata.uid)
    return not is_ours and job.restored_at is None


def _read(job: Job) -> Handover | None:
    try:
        stored = msgspec.json.decode(job.metadata.annotations[HANDOVER], type=_Stored)
        handover = Handover(stored.uid, stored.record.record(), stored.generation, stored.ended)
    except UNREADABLE:
        return None
    return handover if job.is_copy or stored.uid == job.metadata.uid else None


def _on_worker(job: Job, handover: Handover | None) -> Job:
    if handover:
        # The status is read on the manager, which would take any other generation for an edit.
        metadata = msgspec.structs.replace(job.metadata, generation=handover.generation)
        job = replace(job, metadata=metadata)
    if job.record or job.foreign:
        return job
    first = Record.submitted(job.metadata.created)
    earlier = handover.record if handover else first
    first = replace(
        first,
        dispatch=handover.id if handover else _UNNAMED,
        attempt=earlier.attempt,
        revision=earlier.revision,
        generation=earlier.generation,
        command=earlier.command,
        usage=earlier.usage,
    )
    return replace(job, record=first, must_rewrite=True)


def _on_manager(job: Job, handover: Handover) -> Job:
    job, record, own = replace(job, handover=handover), job.record, handover.record
    if record and not record.dispatch and record.since >= own.since:
        return job
    if record and (record.dispatch == handover.id or _is_late_success(record, handover)):
        return replace(job, record=replace(record, queue=own.queue, command=own.command))
    # The status is that of an earlier worker, or has not been written yet.
    return replace(job, record=own, must_rewrite=True, foreign=None, inherited=None)


def _is_late_success(record: Record, handover: Handover) -> bool:
    """A worker that was cut off has finished the very work that the job is still to do."""
    own, ran = handover.record, record.revision
    same_spec = ran.generation == handover.generation or ran.digest == own.revision.digest
    same_work = same_spec and record.command == own.command
    succeeded_there = bool(record.dispatch) and record.outcome is Outcome.SUCCEEDED
    return succeeded_there and own.outcome is None and same_work
