"""From a stored object to a job."""

from dataclasses import replace

from controller.diagnosis.setup import DEFAULTS_NOT_APPLIED, LAUNCHED_ELSEWHERE, UNREADABLE_STATUS
from controller.job.defaults import NO_DEFAULTS, Defaults
from controller.job.errors import InvalidJobError, read_count
from controller.job.handover import with_handover, with_revision_as_sent
from controller.job.job import Job, StoredJob, TimelineEntry
from controller.job.metadata import ADMISSION_TIMEOUT
from controller.job.record import UNREADABLE, read_record
from controller.kinds import Kind
from controller.kinds.migration import with_record
from statemachine.policy import NEVER

_START_TIMEOUT = "sparkgate.io/start-timeout-seconds"


def read_unparsed(kind: Kind, stored: StoredJob) -> Job:
    """With its record, or why it is not ours, but without the cost of parsing its spec."""
    job = Job(kind.type, stored.metadata, stored.spec, stored.status)
    try:
        if found := read_record(job, kind.message):
            return with_handover(with_record(job, found))
        inherited = kind.adopt(job)
    except UNREADABLE:
        # Without its record, anything that we did could stop the job or run it twice.
        return replace(job, foreign=UNREADABLE_STATUS)
    foreign = LAUNCHED_ELSEWHERE if inherited else None
    return with_handover(replace(job, inherited=inherited, foreign=foreign))


def read_job(kind: Kind, stored: StoredJob, defaults: Defaults = NO_DEFAULTS) -> Job:
    job = read_unparsed(kind, stored)
    if job.foreign is UNREADABLE_STATUS:
        return job
    return with_revision_as_sent(_parse(kind, _with_timeouts(job), defaults))


def _parse(kind: Kind, job: Job, defaults: Defaults) -> Job:
    if defaults == NO_DEFAULTS:
        return kind.parse(job)
    parsed = kind.parse(replace(job, defaults=defaults))
    if parsed.invalid and not (alone := kind.parse(job)).invalid:
        # The job's own values win, also where the two cannot go together.
        warning = DEFAULTS_NOT_APPLIED.about(problem=parsed.invalid)
        return replace(alone, warnings=(*alone.warnings, warning))
    return parsed


def read_timeline(kind: Kind, job: Job) -> list[TimelineEntry]:
    try:
        return kind.timeline(job)
    except UNREADABLE:
        return []


def _with_timeouts(job: Job) -> Job:
    annotations = job.metadata.annotations
    if ADMISSION_TIMEOUT not in annotations and _START_TIMEOUT not in annotations:
        return job
    never = annotations.get(_START_TIMEOUT) == "0"
    try:
        return replace(
            job,
            admission_timeout=_seconds(job, ADMISSION_TIMEOUT),
            start_timeout=NEVER if never else _seconds(job, _START_TIMEOUT),
        )
    except InvalidJobError as error:
        return replace(job, invalid=str(error))


def _seconds(job: Job, annotation: str) -> int | None:
    written = job.metadata.annotations.get(annotation)
    return None if written is None else read_count(f"metadata.annotations[{annotation}]", written)
