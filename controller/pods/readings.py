"""Reads what a job's pods do not show: their Events, quotas, the driver's rights and its log."""

from collections.abc import Iterable
from itertools import islice

import msgspec

from controller.diagnosis.running import Evidence, Readings
from controller.job.pod import Pod
from controller.kube import clock
from controller.kube.events import Event, read_event
from controller.kube.objects import EVENT, POD
from controller.kube.quotas import RESOURCE_QUOTA, read_quota
from controller.kube.reader import Reader

_LOG_LINES = 500  # reaches past a few stack traces
_LOG_BYTES = 2**20
_PODS_ASKED_ABOUT = 3


async def take_readings(reader: Reader, evidence: Evidence) -> Readings:
    """Only those that could explain what the evidence shows."""
    driver, at = evidence.driver, clock.now()
    namespace = driver.metadata.namespace
    asked_about = islice(evidence.told_by_events(), _PODS_ASKED_ABOUT)
    events = await read_events(reader, namespace, [pod.metadata.uid for pod in asked_about])
    if not evidence.lacks_executors:
        return Readings(at, events)
    quotas = await reader.items(RESOURCE_QUOTA, namespace, read_quota) or ()
    unscoped = [each for each in quotas if not each.scopes]
    if driver.role != "driver":  # a master does not create its workers
        return Readings(at, events, unscoped)
    allowed = await reader.attempt("the driver's permissions", _may_create_pods(reader, driver))
    return Readings(at, events, unscoped, allowed, await read_log_tail(reader, driver))


async def read_events(reader: Reader, namespace: str, uids: Iterable[str]) -> list[Event]:
    events: list[Event] = []
    for uid in uids:
        query = {"fieldSelector": f"involvedObject.uid={uid}"}
        events += await reader.items(EVENT, namespace, read_event, query) or ()
    return events


async def read_log_tail(reader: Reader, driver: Pod) -> str:
    if driver.status.phase == "Pending":
        return ""
    metadata = driver.metadata
    query = {
        "container": driver.container,
        "tailLines": str(_LOG_LINES),
        "limitBytes": str(_LOG_BYTES),
    }
    read = reader.api.text(POD, metadata.namespace, f"{metadata.name}/log", query)
    return await reader.attempt("the driver's log", read) or ""


async def _may_create_pods(reader: Reader, driver: Pod) -> bool:
    namespace = driver.metadata.namespace
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "LocalSubjectAccessReview",
        "metadata": {"namespace": namespace},
        "spec": {
            "user": f"system:serviceaccount:{namespace}:{driver.service_account}",
            "groups": [
                "system:authenticated",
                "system:serviceaccounts",
                f"system:serviceaccounts:{namespace}",
            ],
            "resourceAttributes": {"namespace": namespace, "verb": "create", "resource": "pods"},
        },
    }
    answer = await reader.api.create(review, dry_run=True)  # it is a question, and no write
    return bool(msgspec.json.decode(answer)["status"]["allowed"])
