"""How soon a change to a job needs a pass."""

from controller.job.handover import HANDOVER
from controller.job.job import Job, StoredJob
from controller.job.record import UNREADABLE, read_record
from controller.kinds import Kind
from controller.kube.objects import Metadata
from controller.runtime.informer import Change
from controller.runtime.workqueue import Priority
from statemachine.record import State


def urgency(kind: Kind, change: Change[StoredJob]) -> Priority:
    old, new = change.old, change.new
    if change.initial and change.latest.status != b"{}":
        return Priority.BACKGROUND
    if old is None:
        return Priority.BULK
    if new is None or _is_edited(old.metadata, new.metadata):
        return Priority.NORMAL
    stays_queued = _is_queued(kind, new) and _is_queued(kind, old)
    return Priority.QUEUED if stays_queued else Priority.NORMAL


def _is_edited(old: Metadata, new: Metadata) -> bool:
    handover = new.annotations.get(HANDOVER)
    if handover and handover != old.annotations.get(HANDOVER):
        return False  # our own write, which may also have set spec.managedBy
    return (
        new.generation != old.generation
        or new.labels != old.labels
        or new.annotations != old.annotations
        or new.deletion_timestamp != old.deletion_timestamp
    )


def _is_queued(kind: Kind, stored: StoredJob) -> bool:
    """Or has no status yet."""
    job = Job(kind.type, stored.metadata, stored.spec, stored.status)
    if job.status == b"{}":
        return True
    try:
        record = read_record(job, kind.message)
    except UNREADABLE:
        return False
    return record is not None and record.state is State.PENDING_ADMISSION
