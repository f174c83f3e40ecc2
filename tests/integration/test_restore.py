"""Jobs that come back from a backup, as Velero restores them."""

import math
import time

import pytest

from tests.support.jobs import holds
from tests.support.kinds import APACHE, CLUSTER, KUBEFLOW

RESTORED = "velero.io/restore-name"
CHILDREN = (
    "ConfigMap",
    "Service",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "Pod",
    "StatefulSet",
    "Workload",
)


def back_up(tenant, kinds):
    """Velero leaves out pods that have ended."""
    return [
        (kind, each)
        for kind in kinds
        for each in tenant.items(kind)
        if each.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    ]


def restore(tenant, kind, stored):
    """Without its UID, its owners and its status."""
    metadata = stored["metadata"]
    kept = {key: metadata[key] for key in ("name", "annotations", "finalizers") if key in metadata}
    content = {key: value for key, value in stored.items() if key != "status"}
    labels = metadata.get("labels", {}) | {RESTORED: "restore-1"}
    tenant.create({"kind": kind} | content | {"metadata": kept | {"labels": labels}})


def lose_everything(tenant):
    """A creation time has whole seconds, and no real restore comes in the second of its backup."""
    next_second = math.ceil(time.time())
    for job in tenant.jobs():
        tenant.delete(tenant.kind.api, job["metadata"]["name"])
    tenant.wait("all to go", lambda: not any(map(tenant.items, CHILDREN)))
    tenant.wait("the next second", lambda: time.time() >= next_second)


@pytest.mark.parametrize("kind", [APACHE, KUBEFLOW, CLUSTER], ids=lambda kind: kind.name)
def test_a_restored_job_runs_only_if_it_is_known_not_to_have_finished(tenant, kind):
    tenant.kind = kind
    tenant.queue(cpu=3)
    finished = [] if kind is CLUSTER else ["done"]
    for job in finished:
        tenant.submit(job)
        tenant.runs(job)
        tenant.edit(job, suspend=False)
        tenant.end_driver(0, job)
        tenant.reaches("Succeeded", job)
    tenant.submit("running")
    tenant.runs("running")
    for job in ("waiting", "unknown"):
        tenant.submit(job)
        tenant.reaches("PendingAdmission", job)
    children, jobs = back_up(tenant, CHILDREN), tenant.jobs()
    tenant.set_quota(0)
    lose_everything(tenant)
    tenant.set_quota(9)

    # The restored copy of a running driver is not of our making.
    tenant.excused |= {
        "a driver without an admission",
        "quota returned while pods ran",
        "released pods requested more than the job held",
    }
    for each in children:
        restore(tenant, *each)
    for job in jobs:
        restore(tenant, kind.api, job)
    for job in jobs:
        name = job["metadata"]["name"]
        tenant.reaches("Suspended", name, reason="Restored")
        if name != "unknown":
            whole = [{"op": "add", "path": "/status", "value": job["status"]}]
            tenant.patch(kind.api, f"{name}/status", whole)

    tenant.runs("running", attempt=1)
    tenant.runs("waiting")
    for job in finished:
        tenant.reaches("Succeeded", job, attempt=0)
        tenant.workload_where("its end", lambda w: holds(w, "Finished"), job)
        tenant.ran(job)
    tenant.reaches("Suspended", "unknown", reason="Restored")
    tenant.label({RESTORED: None}, "unknown")
    tenant.runs("unknown")
    assert all(each["metadata"].get("ownerReferences") for each in tenant.items("Workload"))
