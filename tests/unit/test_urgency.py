"""Which changes to a job wait for a burst of new jobs, and which go ahead of it."""

import json

import pytest

from controller.clients.urgency import urgency
from controller.job.handover import HANDOVER
from controller.job.job import read_stored
from controller.job.record import StoredRecord
from controller.job.template_files import TemplateFiles
from controller.kinds.apache.application import ApacheApplication
from controller.runtime.informer import Change
from controller.runtime.workqueue import Priority
from statemachine.record import State
from tests.support.machine import record

KIND = ApacheApplication(TemplateFiles())


def status(state):
    """As on a CRD that keeps the record in a message."""
    return {"currentState": {"message": StoredRecord.of(record(state)).as_message()}}


QUEUED, RUNNING = status(State.PENDING_ADMISSION), status(State.RUNNING)
HANDED_OVER = {"annotations": {HANDOVER: "first"}, "generation": 2}


def job(status=None, **metadata):
    stored = {"metadata": {"name": "job", "generation": 1} | metadata, "status": status or {}}
    return read_stored(json.dumps(stored).encode())


CHANGES = {
    "a new job": (None, job(), Priority.BULK),
    "its first status": (job(), job(QUEUED), Priority.QUEUED),
    "another note": (job(QUEUED), job(QUEUED), Priority.QUEUED),
    "its handover": (job(), job(**HANDED_OVER), Priority.QUEUED),
    "leaving the queue": (job(QUEUED), job(RUNNING), Priority.NORMAL),
    "coming back to it": (job(RUNNING), job(QUEUED), Priority.NORMAL),
    "being taken back": (job(RUNNING), job(RUNNING, **HANDED_OVER), Priority.NORMAL),
    "an edit": (job(QUEUED), job(QUEUED, generation=2), Priority.NORMAL),
    "another queue": (job(QUEUED), job(QUEUED, labels={"queue": "b"}), Priority.NORMAL),
    "a command": (job(QUEUED), job(QUEUED, annotations={"cancel": "1"}), Priority.NORMAL),
    "losing its handover": (job(QUEUED, **HANDED_OVER), job(QUEUED), Priority.NORMAL),
    "being deleted": (job(), job(deletionTimestamp="2026-01-01T00:00:00Z"), Priority.NORMAL),
    "being gone": (job(QUEUED), None, Priority.NORMAL),
    "another operator's status": (job(), job({"currentState": {}}), Priority.NORMAL),
    "an unreadable status": (job(), job({"admission": {"state": 7}}), Priority.NORMAL),
}


@pytest.mark.parametrize(("old", "new", "priority"), CHANGES.values(), ids=CHANGES)
def test_only_our_own_writes_to_a_queued_job_wait_for_new_jobs(old, new, priority):
    assert urgency(KIND, Change(old, new, False, new or old)) is priority


def test_after_a_start_the_jobs_without_a_status_come_first():
    listed = (Change(None, each, True, each) for each in (job(), job(QUEUED)))
    found = [urgency(KIND, change) for change in listed]
    assert found == [Priority.BULK, Priority.BACKGROUND]
