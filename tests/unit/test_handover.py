"""Which status a manager believes, of those that MultiKueue may copy onto a job."""

from dataclasses import replace

import pytest

from controller.job.handover import annotation, with_handover, with_revision_as_sent
from controller.job.job import Handover, Job
from controller.job.metadata import ORIGIN
from controller.kinds.apache.application import ApacheApplication
from controller.kube.objects import Metadata
from statemachine.record import Attempt, Outcome, Revision, State
from tests.support.machine import record

WAITING = record(State.PENDING_ADMISSION, attempt=Attempt(3, 2), revision=Revision(1, "a"))
HANDOVER = Handover("uid", WAITING, generation=2)
EARLIER = replace(HANDOVER, record=replace(WAITING, since=1)).id
OF_A_DELETED_JOB = replace(HANDOVER, uid="deleted").id
SUCCESS = record(State.SUCCEEDED, outcome=Outcome.SUCCEEDED, revision=WAITING.revision)


def read(status, handover=HANDOVER, uid="uid", generation=1, **metadata):
    marks = annotation(handover) if handover else {}
    metadata = Metadata("job", "ns", uid, generation=generation, annotations=marks, **metadata)
    return with_handover(Job(ApacheApplication.type, metadata, b"{}", b"{}", record=status))


@pytest.mark.parametrize(
    ("status", "state"),
    [
        (None, State.PENDING_ADMISSION),
        (record(State.SUSPENDED, since=1), State.PENDING_ADMISSION),
        (record(State.SUSPENDED, since=2000), State.SUSPENDED),
        (record(State.RUNNING, dispatch=HANDOVER.id), State.RUNNING),
        (record(State.RUNNING, dispatch=EARLIER), State.PENDING_ADMISSION),
        (replace(SUCCESS, dispatch=EARLIER), State.SUCCEEDED),
        (replace(SUCCESS, dispatch=EARLIER, command="before a rerun"), State.PENDING_ADMISSION),
        (replace(SUCCESS, dispatch=EARLIER, revision=Revision(1, "b")), State.PENDING_ADMISSION),
        (replace(SUCCESS, dispatch=EARLIER, revision=Revision(2, "mutated")), State.SUCCEEDED),
        (replace(SUCCESS, dispatch=OF_A_DELETED_JOB), State.PENDING_ADMISSION),
    ],
)
def test_only_the_present_workers_status_counts_or_a_success_of_the_same_work(status, state):
    assert read(status).record.state is state


def test_a_new_job_inherits_nothing_from_one_that_had_its_name_or_its_manifest():
    assert read(replace(SUCCESS, dispatch=OF_A_DELETED_JOB), handover=None).record is None
    assert read(None, uid="copied").record is None


@pytest.mark.parametrize("of_the_copy", [1, 5])
def test_a_worker_goes_on_with_the_managers_counts_and_generation(of_the_copy):
    job = read(None, uid="copy", generation=of_the_copy, labels={ORIGIN: "multikueue"})
    assert (job.record.attempt, job.record.dispatch) == (WAITING.attempt, HANDOVER.id)
    assert job.metadata.generation == 2


@pytest.mark.parametrize(
    ("on_the_worker", "on_the_manager", "is_edited"),
    [
        (Revision(2, "mutated"), Revision(2, "a"), False),
        (Revision(2, "mutated"), Revision(3, "a"), False),
        (Revision(2, "mutated"), Revision(3, "b"), True),
        (Revision(2, "b"), Revision(3, "b"), False),
        (Revision(1, "older"), Revision(2, "a"), True),
    ],
    ids=["untouched", "reworded", "edited", "edited-before-the-copy", "edited-after-the-copy"],
)
def test_only_an_edit_on_the_manager_that_the_worker_lacks_counts(
    on_the_worker, on_the_manager, is_edited
):
    job = read(record(State.RUNNING, dispatch=HANDOVER.id, revision=on_the_worker))
    job = with_revision_as_sent(replace(job, revision=on_the_manager))
    assert job.revision.supersedes(job.record.revision) is is_edited
