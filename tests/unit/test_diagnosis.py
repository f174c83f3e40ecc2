"""Rules that need a real container to reproduce, and the bound on series."""

import json
import time

import pytest
from prometheus_client import generate_latest

from controller.diagnosis.running import Evidence, Readings, diagnose
from controller.job.job import Key
from controller.job.pod import read_pod
from controller.job.summary import Summary
from controller.kube.events import Event
from controller.kube.objects import Identity, format_time
from controller.metrics.counters import Metrics
from controller.metrics.gauges import JobGauges
from controller.schedulers.kueue.causes import objection
from statemachine.decide import Transition
from statemachine.notes import QUEUED
from statemachine.record import QueueRef, Record, State

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def pod(status, node="node", **metadata):
    spec = {"serviceAccountName": "spark", "nodeName": node}
    metadata = {"uid": "u"} | metadata
    return read_pod(json.dumps({"metadata": metadata, "spec": spec, "status": status}).encode())


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("exec /opt/entrypoint.sh: argument list too long", "TooManyServices"),
        ('pods "x" is forbidden: exceeded quota: compute, requested: cpu=1', "ExecutorsOverQuota"),
        ('pods "x" is forbidden: failed quota: compute: must specify limits.cpu', "LimitsRequired"),
        ('pods "x" is forbidden: violates PodSecurity "restricted:latest"', "ExecutorsRefused"),
        ('pods "x" is forbidden: maximum cpu usage per Container is 1', "ExecutorsRefused"),
        (
            'pods is forbidden: User "system:serviceaccount:a:spark" cannot list resource "pods"',
            "DriverForbidden",
        ),
    ],
)
def test_the_drivers_log_explains_missing_executors_and_nothing_else(line, reason):
    def with_executors(count):
        readings = Readings(0, log=f"INFO a\n{line}\nINFO b")
        return Evidence(0, pod(READY), [pod(READY)] * count, wanted_executors=1, readings=readings)

    assert diagnose(with_executors(0)).reason == reason
    assert diagnose(with_executors(1)) is None


@pytest.mark.parametrize(("lasted", "reason"), [(0, None), (120, "MountFailed")])
def test_sparks_own_volume_may_be_late_for_a_moment(lasted, reason):
    event = Event(
        Identity(),
        Identity(uid="u"),
        reason="FailedMount",
        message='volume "spark-conf-volume-driver": not found',
        first_timestamp=format_time(0),
        last_timestamp=format_time(lasted),
    )
    finding = diagnose(
        Evidence(lasted, pod({"phase": "Pending"}), readings=Readings(lasted, [event]))
    )
    assert (finding and finding.reason) == reason


def test_events_are_read_only_for_pods_whose_status_may_not_say_enough():
    def pending(scheduled):
        return {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": scheduled}]}

    executors = [
        pod(pending("False"), node="", uid="unschedulable"),
        pod({"phase": "Pending"}, node="", uid="unseen by a scheduler"),
        pod(pending("True"), uid="on its node"),
        pod({"phase": "Running"}, uid="started"),
    ]
    asked_about = Evidence(0, pod(READY), executors).told_by_events()
    assert [each.metadata.uid for each in asked_about] == ["unseen by a scheduler", "on its node"]


@pytest.mark.parametrize(
    ("ages", "reason"),
    [
        ({1: 60, 2: 60, 90: 1}, None),
        ({1: 600, 3: 400, 90: 1}, None),
        ({1: 600, 90: 1}, "ExecutorChurn"),
        ({89: 100, 90: 1}, "ExecutorChurn"),
    ],
)
def test_extra_executors_that_come_and_go_are_no_churn(ages, reason):
    def executor(number, age):
        labels = {"spark-exec-id": str(number)}
        return pod(READY, labels=labels, creationTimestamp=format_time(600 - age))

    executors = [executor(number, age) for number, age in ages.items()]
    driver = pod(READY, creationTimestamp=format_time(0))
    finding = diagnose(Evidence(600, driver, executors, wanted_executors=2))
    assert (finding and finding.reason) == reason


@pytest.mark.parametrize(("missing", "most"), [(True, 10), (False, 2100)])
def test_invented_queue_names_do_not_become_series(missing, most):
    metrics, summaries = Metrics(), {}
    metrics.registry.register(JobGauges(summaries, {}))
    for number in range(10_000):
        before = Record.submitted(time.time())
        after = Record(State.PENDING_ADMISSION, QUEUED, 0, 0, queue=QueueRef("kueue", f"q{number}"))
        key = Key("SparkApplication", "ns", str(number))
        metrics.transition(key, Transition("enqueue", before, after))
        summaries[key] = Summary(after, queue_missing=missing)

    series = [line for line in generate_latest(metrics.registry).splitlines() if b"queue=" in line]
    assert 0 < len(series) < most


BUSY = "insufficient unused quota for cpu in flavor a, 1 more needed"
SMALL = "insufficient quota for cpu in flavor b, request (9) > maximum capacity (3)"


@pytest.mark.parametrize(
    ("driver", "executor", "reason"),
    [
        (BUSY, BUSY, "WaitingForQuota"),
        (BUSY, SMALL, "ExceedsQuota"),
        (BUSY, f"{SMALL}, {BUSY}", "WaitingForQuota"),
        (BUSY, f"{BUSY}. Pending the preemption of 1 workload(s)", "WaitingForPreemption"),
    ],
)
def test_the_best_flavor_of_the_worst_pod_set_decides(driver, executor, reason):
    prefix = "couldn't assign flavors to pod set"
    assert (
        objection(f"{prefix} driver: {driver}; {prefix} executor: {executor}", "q").reason == reason
    )
