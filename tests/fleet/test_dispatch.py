"""A job's life through MultiKueue."""

import json
from functools import partial

import pytest

from tests.fleet.rig import MANAGER, QUICK, THROUGH_MULTIKUEUE, WORKERS
from tests.support.jobs import PRIORITY, holds, kubeflow_application
from tests.support.kinds import APACHE, ENDLESS, KINDS, KUBEFLOW, POD

every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}


@every_kind
def test_an_unchanged_manifest_runs_once_and_its_status_comes_back(fleet, team, kind):
    team.uses(kind)
    team.queues()
    team.submit()
    worker = team.runs()
    stored = team.manager.get(kind.api, "job")
    assert stored["spec"]["managedBy"] == "kueue.x-k8s.io/multikueue"
    assert stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
    team.manager.workload_where("its readiness", lambda w: holds(w, "PodsReady"))

    if kind in ENDLESS:
        team.does("cancel", "job", "--wait")
        team.ends("Failed", reason="Cancelled")
    else:
        roles = {"manager": MANAGER, "worker": team.cluster_of()}
        worker.end_driver(0)
        team.ends("Succeeded")
        for role, name in roles.items():
            count = partial(fleet.controllers[name].metric, namespace=team.name)
            team.manager.wait(role, partial(count, "outcomes_total", role=role))
            assert (count("outcomes_total"), count("admission_latency_seconds_count")) == (1, 1)
    team.manager.wait_until_quota_is_back()
    team.ran(1)


def test_jobs_spill_to_the_second_worker_and_then_wait_and_people_can_follow(fleet, team):
    team.queues()
    for job in ("a", "b", "c"):
        team.submit(job)
        if job != "c":
            team.runs(job)
    team.manager.reaches("PendingAdmission", "c", reason="WaitingForWorker")
    listed = {row["name"]: row["cluster"] for row in json.loads(team.does("list", "-o", "json"))}
    assert ({listed["a"], listed["b"]}, listed["c"]) == (set(WORKERS), None)
    assert team.does("list").splitlines()[1].endswith(listed["a"])

    there = team.does("explain", "a", kubeconfig=fleet.with_contexts)
    assert f"Cluster    {listed['a']}" in there
    assert "a-0-driver is Running" in there
    needed = f"add a working context named {listed['a']}"
    assert needed in team.does("explain", "a")
    for verb in ("logs", "ui"):
        assert needed in fleet.manager.sparkgate(verb, "a", "-n", team.name)[2]

    team.workers[listed["a"]].end_driver(1, "a")
    assert "code 1" in team.ends("Failed", "a", reason="DriverFailed")["admission"]["message"]
    assert team.runs("c") is team.workers[listed["a"]]


@every_kind
def test_a_new_job_gets_no_status_that_its_handover_has_outdated(fleet, team, kind):
    team.uses(kind)
    team.queues(workers=(0, 0))
    created = team.submit()["metadata"]["resourceVersion"]
    team.manager.reaches("PendingAdmission", reason="WaitingForWorker")

    versions = fleet.manager.client.watch(kind.api, team.name, since=created)
    first = next(each["object"] for each in versions if "status" in each["object"])
    assert first["status"]["observedGeneration"] == first["metadata"]["generation"] == 2
    assert len(team.manager.event("PendingAdmission")) == 1


def test_growth_is_asked_of_the_worker_alone(team):
    team.queues(workers=(6, 0))
    team.submit(conf={"spark.dynamicAllocation.enabled": "true", "spark.executor.instances": "2"})
    worker = team.runs()
    worker.scale(7)
    worker.has_executors(5, gated=2)
    assert team.manager.growth() == []
    assert all(
        "multikueue" not in json.dumps(each["metadata"]["labels"]) for each in worker.growth()
    )


def test_restarts_are_counted_across_workers_and_the_time_to_live_is_the_managers(team):
    team.uses(KUBEFLOW)
    team.queues()
    retries = {"type": "OnFailure", "onFailureRetries": 1, "onFailureRetryInterval": 1}
    team.submit(restartPolicy=retries, timeToLiveSeconds=4)
    for attempt in (0, 1):
        team.runs(attempt=attempt).end_driver(1)
    team.manager.reaches("Failed", saying="limit on restarts")
    team.manager.wait("its deletion", lambda: not team.manager.jobs())
    team.ran(2)


@every_kind
def test_suspend_resume_and_rerun(team, kind):
    team.uses(kind)
    team.queues()
    team.submit()
    team.runs()
    team.does("suspend", "job")
    team.ends("Suspended")
    team.does("resume", "job")
    team.runs(attempt=1)
    team.does("rerun", "job")
    team.runs(attempt=2)
    team.ran(3)


def test_an_edit_runs_a_kubeflow_job_again_and_so_does_a_rerun_after_its_end(team):
    team.uses(KUBEFLOW)
    team.queues()
    team.submit()
    team.runs()
    team.manager.edit(sparkConf={"spark.executor.instances": "1"})
    team.runs(attempt=1, executors=1).end_driver(0)
    team.manager.reaches("Succeeded")
    team.does("rerun", "job")
    team.runs(attempt=2, executors=1)
    team.ran(3)


@pytest.mark.parametrize("when", ["before its launch", "while it runs"])
def test_a_change_to_the_workers_copy_is_no_edit_of_the_job(fleet, team, when):
    team.uses(KUBEFLOW)
    team.queues(workers=(3, 0))
    worker, change = team.workers[WORKERS[0]], {"sparkConf": {"spark.site": "west"}}
    if when == "before its launch":  # as a mutating webhook would
        with fleet.controllers[WORKERS[0]].down():
            team.submit()
            worker.wait("the copy", worker.jobs)
            worker.edit(**change)
        team.runs()
    else:
        team.submit()
        team.runs().edit(**change)

    team.manager.edit(timeToLiveSeconds=3600)
    worker.end_driver(0)
    team.ends("Succeeded", attempt=0)
    team.ran(1)

    team.manager.edit(sparkConf={"spark.executor.instances": "1"})
    team.runs(attempt=1, executors=1)


@pytest.mark.parametrize("side", ["manager", "worker"])
def test_a_preempted_job_stops_first_and_then_runs_where_there_is_room(team, side):
    team.queues(manager=3 if side == "manager" else 100, workers=(3, 0), **PREEMPTS)
    high = {PRIORITY: team.priority("high", 9)}
    team.submit()
    first = team.runs()
    if side == "manager":
        team.submit("urgent", labels=high)
        team.runs("urgent").end_driver(0, "urgent")
    else:
        team.workers[WORKERS[1]].set_quota(3)
        first.submit("urgent", labels=high)
        team.excused.add("a driver without quota on the manager")  # this one is the worker's own
    assert (team.runs(attempt=1) is first) == (side == "manager")
    team.ran(2)


def test_a_job_that_is_deleted_and_made_again_waits_for_its_old_driver(team):
    team.queues()
    team.submit()
    team.runs()
    team.manager.delete(APACHE.api, "job")
    uid = team.submit()["metadata"]["uid"]
    team.manager.workload_where(
        "a new one", lambda w: w["metadata"]["ownerReferences"][0]["uid"] == uid
    )
    team.runs()
    team.ran(2)


@pytest.mark.parametrize(("kind", "state"), [(APACHE, "Suspended"), (KUBEFLOW, "Failed")])
def test_a_job_that_is_past_its_execution_limit_does_not_run_again(team, kind, state):
    team.uses(kind)
    team.queues()
    team.submit(labels={"kueue.x-k8s.io/max-exec-time-seconds": "6"})
    team.runs()
    team.manager.workload_where(
        "its end", lambda w: not w["spec"]["active"] or holds(w, "Finished")
    )
    team.ends(state)
    team.ran(1)


def test_replacing_the_manifest_with_itself_stops_nothing(team):
    team.queues()
    team.submit()
    worker = team.runs()
    replaced = {"metadata": {"annotations": None}, "spec": {"managedBy": None}}
    team.manager.patch(APACHE.api, "job", replaced)
    team.manager.wait("the field", lambda: "managedBy" in team.manager.jobs()[0]["spec"])
    worker.end_driver(0)
    team.ends("Succeeded", attempt=0)


def test_a_job_that_came_before_its_queue_needs_no_edit(team):
    team.submit()
    team.manager.reaches("PendingAdmission", reason="QueueNotFound")
    team.queues()
    team.runs()


def test_a_worker_refuses_a_job_that_its_workload_does_not_cover(fleet, team):
    team.queues(workers=(3, 0))
    with fleet.controllers[WORKERS[0]].down():
        team.submit()
        worker = team.workers[WORKERS[0]]
        worker.wait("the copy", worker.jobs)
        worker.edit(sparkConf={"spark.executor.cores": "2"})
    team.ends("SchedulingFailure", reason="WorkloadTooSmall")
    team.ran(0)


def test_a_copy_that_arrives_evicted_gets_no_status(fleet, team):
    team.queues(workers=(3, 0))
    worker = team.workers[WORKERS[0]]
    with fleet.controllers[WORKERS[0]].down():
        team.submit()
        (copy,) = worker.wait("the copy", worker.jobs)
        team.cluster_of()
        team.does("suspend", "job")
        worker.workload_where("its eviction", lambda w: holds(w, "Evicted"))
    team.ends("Suspended", attempt=0)
    assert [
        e for e in worker.events() if e["involvedObject"]["uid"] == copy["metadata"]["uid"]
    ] == []
    team.ran(0)


def test_a_schedule_fires_on_the_manager_once_its_last_driver_has_stopped(team):
    team.uses(KUBEFLOW)
    team.queues()
    job = kubeflow_application("often", queue="main", driver=QUICK, executor=QUICK)
    spec = {"schedule": "@every 6s", "concurrencyPolicy": "Replace", "template": job["spec"]}
    team.manager.create(job | {"kind": "ScheduledSparkApplication", "spec": spec})
    (run,) = team.manager.wait("a run", team.manager.jobs)
    worker = team.runs(run["metadata"]["name"])
    assert worker.items("ScheduledSparkApplication") == []
    first = run["metadata"]["name"]
    (run,) = team.manager.wait(
        "the next", lambda: [j for j in team.manager.jobs() if j["metadata"]["name"] != first]
    )
    assert worker.pods(first) == []
    team.manager.delete("ScheduledSparkApplication", "often")


def test_a_driver_pod_cannot_be_dispatched_and_is_told_so(team):
    team.uses(POD)
    team.manager.queue(**THROUGH_MULTIKUEUE)
    name = team.manager.submit()["metadata"]["name"]
    team.manager.reaches("PendingAdmission", name, reason="NotDispatchable")
    team.manager.delete("Pod", name)
    team.excused |= {"a driver on the manager", "a driver without quota on the manager"}
