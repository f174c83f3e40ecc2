"""An engineer's day, with the rights of Kubernetes' `edit` role and no others."""

import contextlib
import json

import httpx
import pytest

from controller.kube.documents import write_documents
from tests.support import commands
from tests.support.jobs import application, kubeflow_application
from tests.support.kinds import APACHE, CLIENT, KINDS, KUBEFLOW, POD
from tests.support.kubelet import Kubelet

RETRIES = {
    "restartPolicy": {"type": "OnFailure", "onFailureRetries": 3, "onFailureRetryInterval": 1}
}


KEPT = {"applicationTolerations": {"resourceRetainPolicy": "Always"}}


class Engineer:
    def __init__(self, cluster, tenant, directory, stack, role="edit"):
        self._cluster, self._tenant, self._directory, self._stack = (
            cluster,
            tenant,
            directory,
            stack,
        )
        self._kubeconfig = cluster.kubeconfig_of(tenant.name, tenant.member(role))
        tenant.wait("its rights", lambda: self.tries("list")[0] == 0)

    def tries(self, *arguments):
        flags = (*map(str, arguments), "-n", self._tenant.name)
        return self._cluster.sparkgate(*flags, kubeconfig=self._kubeconfig)

    def does(self, *arguments):
        code, output, errors = self.tries(*arguments)
        assert code == 0, errors
        return output

    def is_told(self, why, *arguments):
        code, _, errors = self.tries(*arguments)
        assert (code, why in errors) == (1, True), errors

    def starts(self, *arguments):
        flags = (*arguments, "-n", self._tenant.name, "--kubeconfig", self._kubeconfig)
        return self._stack.enter_context(commands.running(self._directory, *flags))

    def saves(self, *manifests):
        path = self._directory / "job.yaml"
        path.write_text(write_documents(manifests))
        return path


@pytest.fixture
def engineer(cluster, tenant, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Engineer(cluster, tenant, tmp_path, stack)


@pytest.fixture
def kubelet(cluster, tenant):
    """With `pods`, a template for those that run on its node."""
    with Kubelet(cluster.sandbox.directory / "pki").serving() as own:
        # kwok erases the addresses of a new node that lacks either type.
        addresses = [{"type": each, "address": "127.0.0.1"} for each in ("Hostname", "InternalIP")]
        endpoints = {"kubeletEndpoint": {"Port": own.port}}
        _, own.pods = tenant.node(addresses=addresses, daemonEndpoints=endpoints)
        yield own


def test_submit_shows_the_place_then_the_log_and_exits_as_the_job_does(tenant, engineer, kubelet):
    tenant.queue(cpu=3)
    tenant.submit("holder")
    tenant.runs("holder")
    path = engineer.saves(application(queue="main", driver=kubelet.pods, **KEPT))
    submit = engineer.starts("submit", path, "--wait", "--logs")
    submit.says("job: place 1 in queue main; start unknown, since")
    tenant.end_driver(0, "holder")
    tenant.runs()
    driver = tenant.driver()

    kubelet.write(driver, "first")
    submit.says("first")
    kubelet.cut()
    kubelet.write(driver, "Pi is roughly 3")
    submit.says("Pi is")
    kubelet.end(driver)
    tenant.end_driver(0)

    assert (submit.exit_code(), submit.output) == (0, "first\nPi is roughly 3\n")
    assert engineer.does("logs", "job", "--tail", "1") == "Pi is roughly 3\n"
    engineer.is_told("exists already; use `sparkgate rerun`", "submit", path)


@pytest.mark.parametrize(("end", "code"), [("success", 0), ("failure", 1), ("deletion", 1)])
def test_waiting_gives_0_only_for_success_even_if_the_job_goes_at_once(tenant, engineer, end, code):
    tenant.kind = KUBEFLOW
    submit = engineer.starts(
        "submit", engineer.saves(kubeflow_application(timeToLiveSeconds=1)), "--wait"
    )
    submit.says("Running")
    if end == "deletion":
        tenant.delete(KUBEFLOW.api, "job")
    else:
        tenant.end_driver(code)
    assert submit.exit_code() == code


def test_ctrl_c_leaves_the_job_running_and_says_so(tenant, engineer):
    submit = engineer.starts("submit", engineer.saves(application()), "--wait")
    submit.says("Running")
    assert submit.interrupt() == 130
    assert "job is left running. To stop it: sparkgate cancel SparkApplication/job" in submit.errors
    tenant.runs()


def test_submit_writes_all_of_a_file_or_nothing(tenant, engineer):
    tenant.queue(cpu=3)
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    good = application("good", queue="main")
    elsewhere = application()
    elsewhere["metadata"]["namespace"] = "other"
    refused = {
        "spark.driver.memory": application(conf={"spark.driver.memory": "1.5g"}),
        "will never fit": application(queue="main", conf={"spark.executor.instances": "9"}),
        "absent": application(queue="absent"),
        "metadata.namespace": elsewhere,
        "metadata.name": settings | {"metadata": {}},
    }
    for why, manifest in refused.items():
        engineer.is_told(why, "submit", engineer.saves(settings, good, manifest))
    assert (tenant.jobs(), tenant.get("ConfigMap", "settings")) == ([], None)

    output = engineer.does("submit", engineer.saves(good, settings))
    assert output == "ConfigMap/settings applied\nSparkApplication/good created\n"
    tenant.runs("good")


def test_logs_follow_attempts_and_outlive_the_pod(tenant, engineer, kubelet):
    tenant.kind = KUBEFLOW
    tenant.submit(queue=None, suspend=True, driver=kubelet.pods, executor=kubelet.pods, **RETRIES)
    logs = engineer.starts("logs", "job")
    logs.says("Suspended")
    engineer.is_told("has not started: spec.suspend", "logs", "job", "--no-follow")
    engineer.is_told("first attempt", "logs", "job", "--previous")
    engineer.does("resume", "job")
    tenant.runs()
    first = tenant.driver()
    kubelet.write(first, "password=hunter2", "it broke")
    logs.says("it broke")
    kubelet.end(first)
    tenant.end_driver(1)
    tenant.runs(attempt=1)
    logs.says("attempt 2")

    assert engineer.does("logs", "job", "--previous") == "password=hunter2\nit broke\n"
    assert "hunter2" not in json.dumps([tenant.status(), tenant.events()])
    for pod in tenant.executors():
        kubelet.write(pod, f"executor {pod['metadata']['labels']['spark-exec-id']}")
    assert engineer.does("logs", "job", "--executor", "2", "--no-follow") == "executor 2\n"
    engineer.is_told("no executor 7; it has 1, 2", "logs", "job", "--executor", "7")
    tenant.end_driver(0)
    assert logs.exit_code() == 0


def test_ui_leads_to_the_present_driver_until_the_job_ends(tenant, engineer, kubelet):
    tenant.submit(queue=None, driver=kubelet.pods, conf={"spark.ui.port": "4050"})
    ui = engineer.starts("ui", "job")
    address = ui.address()
    assert httpx.get(address, trust_env=False).text == "job-0-driver:4050"
    engineer.does("rerun", "job")
    tenant.runs(attempt=1)
    assert httpx.get(address, trust_env=False).text == "job-1-driver:4050"

    engineer.does("cancel", "job")
    assert ui.exit_code() == 0
    engineer.is_told("has ended, and its UI with it", "ui", "job")


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_suspend_resume_cancel_and_rerun(tenant, engineer, kind):
    tenant.kind = kind
    tenant.queue(cpu=3)
    tenant.submit(**RETRIES if kind is KUBEFLOW else {})
    tenant.runs()
    engineer.is_told("is not suspended", "resume", "job")
    engineer.does("suspend", "job")
    tenant.reaches("Suspended")
    engineer.is_told("is suspended", "rerun", "job")
    engineer.does("resume", "job")
    tenant.runs(attempt=1)
    engineer.does("rerun", "job")
    tenant.runs(attempt=2)

    assert engineer.does("cancel", "job", "--wait") == f"{kind.name}/job cancelled\n"
    tenant.reaches("Failed", reason="Cancelled")
    tenant.wait_until_quota_is_back()
    for verb in ("cancel", "suspend"):
        engineer.is_told("has already ended", verb, "job")
    engineer.does("rerun", "job")
    tenant.runs(attempt=3)
    tenant.uses(3)


def test_a_waiting_job_can_be_cancelled_and_a_copy_of_it_is_not(tenant, engineer):
    tenant.queue(cpu=1)
    tenant.submit()
    tenant.reaches("PendingAdmission")
    engineer.is_told("still waiting to start", "rerun", "job")
    engineer.does("cancel", "job")
    tenant.reaches("Failed", reason="Cancelled")
    tenant.set_quota(3)

    saved = tenant.get(APACHE.api, "job")
    saved["metadata"]["name"] = "copy"
    engineer.does("submit", engineer.saves(saved))
    tenant.runs("copy")
    assert tenant.pods() == []


def test_a_driver_that_someone_else_made_can_only_be_cancelled(tenant, engineer):
    tenant.kind = POD
    tenant.queue()
    name = tenant.submit()["metadata"]["name"]
    tenant.reaches("Running", name)
    for verb in ("suspend", "rerun"):
        engineer.is_told("sparkgate did not create the driver", verb, name)
    engineer.does("cancel", name)
    tenant.reaches("Failed", name, reason="Cancelled")


def test_a_driver_in_client_mode_is_out_of_reach(tenant, engineer):
    tenant.kind = CLIENT
    tenant.queue()
    tenant.submit()
    (job,) = tenant.wait("its application", tenant.jobs)
    for verb in ("cancel", "logs", "ui"):
        engineer.is_told("runs elsewhere", verb, f"ClientApplication/{job['metadata']['name']}")


def test_a_schedule_is_suspended_and_its_runs_are_named(tenant, engineer):
    spec = {"schedule": "0 0 1 1 *", "template": kubeflow_application()["spec"]}
    schedule = kubeflow_application("yearly") | {"kind": "ScheduledSparkApplication", "spec": spec}
    engineer.is_told("no end to wait for", "submit", engineer.saves(schedule), "--wait")
    engineer.does("submit", engineer.saves(schedule))
    engineer.does("suspend", "yearly")
    tenant.wait("the verdict", lambda: "Suspended" in engineer.does("list"))
    engineer.does("resume", "yearly")
    engineer.is_told("is a schedule; name one of its runs", "cancel", "yearly")


def test_a_name_that_two_jobs_have_changes_neither(tenant, engineer):
    tenant.create(application())
    tenant.create(kubeflow_application())
    engineer.is_told("SparkApplication/job or KubeflowSparkApplication/job", "cancel", "job")
    engineer.does("cancel", "KubeflowSparkApplication/job", "--wait")
    tenant.runs()


def test_the_view_role_reads_and_changes_nothing(cluster, tenant, tmp_path):
    viewer = Engineer(cluster, tenant, tmp_path, None, "view")
    tenant.queue()
    tenant.submit()
    tenant.runs()
    assert json.loads(viewer.does("explain", "job", "-o", "json"))["unknown"] == []
    assert tenant.unique("main") in viewer.does("queues")
    viewer.is_told("forbidden", "cancel", "job")
    viewer.is_told("forbidden", "submit", viewer.saves(application("more")))
    viewer.is_told("pods/portforward", "ui", "job")
