"""What every scheduler must do, for every kind."""

import json

import httpx
import pytest

from sandbox import nodes
from sandbox.gang_schedulers import YUNIKORN_WEBHOOK_LABEL
from sandbox.standin import RUN_SECONDS
from tests.support.gangs import Coscheduling, Kueue, Volcano, YuniKorn, most_cpu_on_nodes
from tests.support.jobs import QUEUE, history, holds, spark_cluster, timeouts
from tests.support.kinds import APACHE, CLIENT, CLUSTER, CONNECT, ENDLESS, KINDS, KUBEFLOW, POD


def for_kinds(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name, indirect=True)


@pytest.fixture
def kind(request, scheduler, tenant):
    if request.param is POD and scheduler.name == "coscheduling":
        pytest.skip("the plugin is only asked for the kinds that we launch")
    tenant.kind = request.param
    return tenant.kind


@pytest.fixture(params=[Kueue, Volcano, YuniKorn, Coscheduling], ids=lambda each: each.name)
def scheduler(request, cluster, tenant):
    return request.param(cluster, tenant)


def finish(tenant, job="job", exit_code=0):
    if tenant.kind in ENDLESS:
        tenant.delete(tenant.kind.api, job)
    else:
        tenant.end_driver(exit_code, job)


def can_run(tenant, job):
    return [pod for pod in tenant.pods(job) if pod["spec"].get("nodeName")]


def fill(scheduler, tenant, **fields):
    """`holder` has all of the quota, and `job` waits."""
    scheduler.queue(cpu=3)
    scheduler.submit("holder")
    tenant.runs("holder")
    scheduler.submit(**fields)
    return tenant.reaches("PendingAdmission", reason=scheduler.waiting_reason)


def assert_nothing_is_held(scheduler, tenant):
    tenant.wait("the quota to come back", lambda: not scheduler.holding())


@for_kinds(*KINDS, POD)
def test_a_job_waits_runs_and_gives_its_quota_back(kind, cluster, controller, scheduler, tenant):
    ready = controller.metric("executors_ready_seconds_count", scheduler=scheduler.name)
    waiting = fill(scheduler, tenant)
    route = {"scheduler": scheduler.name, "queue": scheduler.queue_name}

    assert {key: waiting["admission"].get(key, "") for key in route} == route
    assert can_run(tenant, "job") == []
    if kind is KUBEFLOW:
        assert waiting["applicationState"]["state"] == "SUBMITTED"
    elif kind is CONNECT:
        assert waiting["state"] == "Provisioning"
    elif kind is not POD:
        assert history(waiting) == ["Submitted"]
    explained = json.loads(cluster.sparkgate("explain", "job", "-n", tenant.name, "-o", "json")[1])
    assert (explained["reason"], explained["outlook"]) == (scheduler.waiting_reason, "waiting")
    assert controller.metric("waiting_jobs", **route) == 1
    assert controller.metric("reserved", resource="cpu", **route) == (
        3 if scheduler.reserves else 0
    )
    queues = json.loads(cluster.sparkgate("queues", "-n", tenant.name, "-o", "json")[1])
    holders = {
        (q["scheduler"], h["name"])
        for q in queues
        for h in q["holders"]
        if h["namespace"] == tenant.name
    }
    assert holders == {(scheduler.name, "holder")}
    page = f"http://{controller.page}/jobs/{kind.name}/{tenant.name}/job"
    tenant.wait("its page", lambda: f"{kind.worker}: 2 x" in httpx.get(page, trust_env=False).text)

    finish(tenant, "holder")
    tenant.runs()
    tenant.wait(
        "both gangs to be counted",
        lambda: (
            controller.metric("executors_ready_seconds_count", scheduler=scheduler.name)
            == ready + 2
        ),
    )
    finish(tenant, exit_code=1)
    if kind is APACHE:
        assert history(tenant.reaches("Failed"))[1:3] == ["DriverRequested", "DriverStarted"]
    assert_nothing_is_held(scheduler, tenant)


@for_kinds(*KINDS)
def test_an_edit_while_waiting_is_stale(kind, scheduler, tenant):
    fill(scheduler, tenant)
    one = {"sparkConf": {"spark.executor.instances": "1"}}
    tenant.edit(**spark_cluster(workers=1)["spec"] if kind is CLUSTER else one)
    tenant.event("Stale")

    finish(tenant, "holder")
    tenant.runs(executors=1)
    finish(tenant)
    assert_nothing_is_held(scheduler, tenant)


@for_kinds(APACHE, KUBEFLOW)
@pytest.mark.parametrize("scheduler", [Kueue, Volcano], ids=lambda s: s.name, indirect=True)
def test_a_new_image_keeps_a_waiting_jobs_place(kind, scheduler, tenant):
    fill(scheduler, tenant)
    place = scheduler.request("job")["metadata"]["uid"]
    tenant.edit(
        sparkConf={
            f"spark.kubernetes.{role}container.image": "spark:new" for role in ("", "executor.")
        },
        **{"image": "spark:new"} if kind is KUBEFLOW else {},
    )
    finish(tenant, "holder")
    tenant.runs()

    assert scheduler.request("job")["metadata"]["uid"] == place
    assert {pod["spec"]["containers"][-1]["image"] for pod in tenant.pods()} == {"spark:new"}


@for_kinds(CLIENT)
@pytest.mark.parametrize(
    "scheduler", [Kueue, Volcano, YuniKorn], ids=lambda s: s.name, indirect=True
)
def test_executors_in_client_mode_grow_to_the_limit_and_return_the_quota(kind, scheduler, tenant):
    if scheduler.name == "yunikorn":
        scheduler.webhook(False)  # it would take the notebook too
    scheduler.queue(cpu=3)
    scheduler.submit()
    tenant.runs()
    tenant.scale(5)

    def phases():
        return sorted(pod["status"]["phase"] for pod in tenant.executors())

    tenant.wait("the queue to be full", lambda: phases() == ["Pending"] * 2 + ["Running"] * 3)
    tenant.delete("Pod", "job-notebook")
    tenant.wait("the job to go", lambda: not tenant.jobs())
    assert_nothing_is_held(scheduler, tenant)
    assert most_cpu_on_nodes(tenant) == 3


@for_kinds(CLUSTER)
@pytest.mark.parametrize(
    "scheduler", [Kueue, Volcano, YuniKorn], ids=lambda s: s.name, indirect=True
)
def test_a_cluster_scales_to_the_limit_and_no_further(kind, scheduler, tenant):
    scheduler.queue(cpu=4)
    one_cpu = {"name": "worker", "resources": {"requests": {"cpu": 1}}}
    master = {"spec": {"containers": [one_cpu | {"name": "master"}]}}
    scheduler.submit(driver=master, executor={"spec": {"containers": [one_cpu]}})
    tenant.runs()
    tenant.scale(5)

    tenant.reaches("Running", reason="WaitingToGrow")
    tenant.wait("a third worker", lambda: len(can_run(tenant, "job")) == 4)
    assert most_cpu_on_nodes(tenant) <= 4


@for_kinds(*KINDS, POD)
def test_start_timeouts_do_not_run_in_the_queue_but_the_deadline_does(kind, scheduler, tenant):
    deadline = {"sparkgate.io/admission-timeout-seconds": "3"}
    impatient = {"applicationTolerations": timeouts(driverStartTimeout=200)}
    fill(scheduler, tenant, annotations=deadline, **impatient if kind is APACHE else {})

    tenant.reaches("SchedulingFailure", reason="AdmissionTimedOut")
    finish(tenant, "holder")
    assert_nothing_is_held(scheduler, tenant)
    left = ["Failed"] if kind is POD else []  # it stays to tell its launcher
    tenant.wait("its pods to end", lambda: [p["status"]["phase"] for p in tenant.pods()] == left)


@for_kinds(*KINDS)
def test_suspending_frees_the_quota_and_resuming_queues_again(kind, scheduler, tenant):
    fill(scheduler, tenant)
    tenant.edit("holder", suspend=True)
    tenant.runs()
    tenant.edit("holder", suspend=False)
    tenant.reaches("PendingAdmission", "holder", attempt=1)

    finish(tenant)
    tenant.runs("holder", attempt=1)


@for_kinds(APACHE, KUBEFLOW, CONNECT)
def test_a_restart_is_admitted_anew(kind, scheduler, tenant):
    scheduler.queue(cpu=3)
    if kind is KUBEFLOW:
        scheduler.submit(restartPolicy={"type": "Always", "onFailureRetryInterval": 1})
    elif kind is CONNECT:
        scheduler.submit()
    else:
        config = {"restartPolicy": "OnFailure", "restartBackoffMillis": 0}
        scheduler.submit(applicationTolerations={"restartConfig": config})
    tenant.runs()
    tenant.end_driver(1)
    tenant.runs(attempt=1)

    tenant.wait(
        "two admissions", lambda: [e["reason"] for e in tenant.events()].count("Admitted") == 2
    )


@for_kinds(*KINDS, POD)
def test_deleting_leaves_nothing_whether_running_or_waiting(kind, scheduler, tenant):
    fill(scheduler, tenant)
    for job in ("job", "holder"):
        tenant.delete(kind.api, job)
    assert_nothing_is_held(scheduler, tenant)
    tenant.wait("the pods to go", lambda: not tenant.items("Pod"))


def shows_its_whole_gang(kind, status):
    """Changes to executors reach the status a moment later."""
    if kind is CONNECT:
        return status.get("executors") == {"running": 2}
    if kind is KUBEFLOW:
        return list(status.get("executorState", {}).values()) == ["RUNNING"] * 2
    return status["admission"]["stage"] == "HEALTHY"


@for_kinds(*KINDS, POD)
def test_a_restarted_controller_writes_nothing(kind, controller, scheduler, tenant):
    fill(scheduler, tenant)
    tenant.wait("a settled status", lambda: shows_its_whole_gang(kind, tenant.status("holder")))
    tenant.wait(
        "readiness",
        lambda: scheduler.name != "kueue" or "Started" in str(tenant.workload("holder")),
    )
    controller.stop()
    controller.start()

    tenant.wait("a pass over both", lambda: controller.metric("jobs") == 2)
    assert controller.writes() == 0


@pytest.fixture
def ten_jobs(cluster, tenant):
    """Ten jobs of three 1-CPU pods, for a node of 10 CPUs. Their drivers take a while to start."""
    taint = {"key": "reserved", "effect": "NoSchedule"}
    node = nodes.node(tenant.name, capacity={"cpu": "10"}) | {"spec": {"taints": [taint]}}
    cluster.client.create(node)
    tenant.wait("the node", lambda: nodes.schedulable(cluster.client, tenant.name))
    pod = {
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": tenant.name},
            "tolerations": [taint | {"operator": "Exists"}],
        }
    }
    names = [f"job-{number}" for number in range(10)]

    def submit(submit_one, until_running):
        cluster.sandbox.processes.stop("standin")
        try:
            for name in names:
                submit_one(
                    name,
                    driver=pod | {"metadata": {"annotations": {RUN_SECONDS: "0"}}},
                    executor=pod,
                )
            tenant.wait(
                "the drivers",
                lambda: len(tenant.items("Pod", "spark-role=driver")) >= until_running,
            )
            tenant.wait(
                "them to run",
                lambda: (
                    sum(
                        tenant.status(n).get("admission", {}).get("state") == "Running"
                        for n in names
                    )
                    >= until_running
                ),
            )
        finally:
            cluster.sandbox.start_standin()
        return names

    return submit


def test_without_a_scheduler_ten_drivers_starve_their_executors(tenant, ten_jobs):
    names = ten_jobs(
        lambda name, **fields: tenant.submit(name, queue=None, **fields), until_running=10
    )

    for name in names:
        tenant.reaches("Running", name, reason="ExecutorsStarved")
    tenant.wait("every executor", lambda: len(tenant.items("Pod", "spark-role=executor")) == 20)
    assert not any(
        pod["spec"].get("nodeName") for pod in tenant.items("Pod", "spark-role=executor")
    )


@for_kinds(APACHE, KUBEFLOW, POD)
@pytest.mark.parametrize(
    "scheduler", [Kueue, Volcano, YuniKorn], ids=lambda s: s.name, indirect=True
)
def test_with_a_scheduler_all_ten_finish(kind, scheduler, tenant, ten_jobs):
    scheduler.queue(cpu=10)
    for name in ten_jobs(scheduler.submit, until_running=1):
        tenant.reaches("Succeeded", name)

    assert_nothing_is_held(scheduler, tenant)
    left = {
        (pod["metadata"]["labels"]["spark-role"], pod["status"]["phase"])
        for pod in tenant.items("Pod")
    }
    assert left == ({("driver", "Succeeded")} if kind is not APACHE else set())


@pytest.mark.parametrize("first", ["volcano", "yunikorn"])
def test_kueues_label_moves_a_waiting_job_over(request, tenant, first):
    scheduler = request.getfixturevalue(first)
    tenant.label_namespace(dict.fromkeys(YUNIKORN_WEBHOOK_LABEL))
    fill(scheduler, tenant)
    tenant.label({QUEUE: tenant.queue("other")})

    tenant.workload_where("Kueue's admission", lambda w: holds(w, "Admitted"))
    finish(tenant, "holder")
    tenant.wait("the move", lambda: tenant.status()["admission"]["scheduler"] == "kueue")
    assert_nothing_is_held(scheduler, tenant)
