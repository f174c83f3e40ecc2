import json

import pytest

from controller.kube.quantities import parse_amounts, pod_requests
from tests.support.gangs import (
    NOWHERE,
    RESTRICTED,
    SCHEDULER,
    YUNIKORN,
    gang_policy,
    placeholders,
    slow,
    task_groups,
)
from tests.support.kinds import APACHE, CLUSTER, KUBEFLOW, POD
from tests.support.webhook import conflicting

ANNOTATION = f"spark.kubernetes.driver.annotation.{YUNIKORN}"


def gang_events(tenant, pod):
    events = [
        e for e in tenant.items("Event") if e["involvedObject"]["uid"] == pod["metadata"]["uid"]
    ]
    return {event.get("action") for event in events if event["reason"] == "GangScheduling"}


def assert_gang_was_reserved(tenant):
    driver = tenant.driver()
    tenant.wait("the gang", lambda: "GangReservationComplete" in gang_events(tenant, driver))
    tenant.wait("every placeholder to be replaced", lambda: not placeholders(tenant))
    assert "PlaceholderTimeOut" not in gang_events(tenant, driver)
    return driver["metadata"]["labels"][f"{YUNIKORN}app-id"]


def test_placeholders_match_the_pods_and_are_replaced(yunikorn, tenant):
    yunikorn.queue(cpu=3)
    conf = {"spark.executor.memory": "512m", "spark.executor.pyspark.memory": "500m"}
    yunikorn.submit(jars=None, pyFiles="local:///app.py", conf=conf)
    tenant.runs()
    application = assert_gang_was_reserved(tenant)

    groups = {
        group["name"]: group for group in task_groups(tenant.audit.as_created(tenant.driver()))
    }
    assert groups["spark-executor"]["minResource"] == {"cpu": "1", "memory": "1396Mi"}
    for pod in tenant.pods():
        group = groups[pod["metadata"]["annotations"][f"{YUNIKORN}task-group-name"]]
        assert group["name"] == f"spark-{pod['metadata']['labels']['spark-role']}"
        assert parse_amounts(group["minResource"]) == pod_requests(pod["spec"])
        assert pod["metadata"]["labels"][f"{YUNIKORN}app-id"] == application
        assert pod["metadata"]["labels"][f"{YUNIKORN}queue"] == yunikorn.queue_name


def test_one_name_in_two_namespaces_and_created_again_gets_a_gang_each_time(
    cluster, yunikorn, tenant
):
    yunikorn.queue(cpu=10)
    applications = set()
    with cluster.tenant() as other:
        for yunikorn.tenant in (other, tenant, tenant):
            yunikorn.tenant.delete("SparkApplication", "job")
            yunikorn.submit()
            yunikorn.tenant.runs()
            applications.add(assert_gang_was_reserved(yunikorn.tenant))
    assert len(applications) == 3


@pytest.mark.parametrize(
    ("queue", "reason"), [("root.absent", "QueueRejected"), (None, "GangExceedsQueue")]
)
def test_a_rejection_reaches_the_status(cluster, yunikorn, tenant, queue, reason):
    yunikorn.queue(cpu=2)
    yunikorn.queue_name = queue or yunikorn.queue_name
    yunikorn.submit()

    tenant.reaches("SchedulingFailure", reason=reason, saying=yunikorn.queue_name)
    assert cluster.sparkgate("explain", "job", "-n", tenant.name)[1].startswith(f"{reason} (stuck)")
    tenant.wait("the driver to go", lambda: not tenant.items("Pod"))


def test_a_soft_timeout_is_a_warning(yunikorn, tenant):
    yunikorn.queue(cpu=10)
    yunikorn.submit(executor=NOWHERE, conf=gang_policy("Soft", 2))

    tenant.reaches("Running", saying="the style is Soft")
    tenant.event("GangAbandoned")


@pytest.mark.parametrize("kind", [KUBEFLOW, POD], ids=lambda kind: kind.name)
@pytest.mark.parametrize("refuser", ["Pod Security", "LimitRange"])
def test_no_driver_runs_where_placeholders_are_refused(refuser, kind, cluster, yunikorn, tenant):
    tenant.kind = kind
    yunikorn.queue(cpu=10)
    level = "pod-security.kubernetes.io/enforce"
    if refuser == "Pod Security":
        tenant.label_namespace({level: "restricted"})
    else:  # each container is within it, but a placeholder has only one
        tenant.limit_range(max={"cpu": "1"})
    containers = [{"name": "spark"}, {"name": "side", "image": "side"}]
    pod = {"spec": {"containers": [each | {"securityContext": RESTRICTED} for each in containers]}}
    yunikorn.submit(driver=pod, executor=pod)

    words = "violates PodSecurity" if refuser == "Pod Security" else "maximum cpu usage"
    tenant.reaches("PendingAdmission", reason="PlaceholdersNotAllowed", saying=words)
    assert tenant.explains(cluster, "PlaceholdersNotAllowed")["outlook"] == "stuck"
    assert not any("nodeName" in pod["spec"] for pod in tenant.items("Pod"))
    if (refuser, kind) == ("Pod Security", KUBEFLOW):
        tenant.label_namespace({level: "baseline"})
        tenant.runs(attempt=0)


def test_a_driver_whose_placeholders_only_yunikorn_cannot_create_never_gets_its_conf(
    yunikorn, tenant
):
    yunikorn.queue(cpu=10)
    misnamed = [{"name": "No_Pod_Name", "minMember": 1, "minResource": {"cpu": 1}}]
    yunikorn.submit(conf={f"{ANNOTATION}task-groups": json.dumps(misnamed)})

    tenant.reaches("PendingAdmission", reason="PlaceholdersNotAllowed", attempt=0)
    assert tenant.items("Pod") == []
    assert "Admitted" not in [event["reason"] for event in tenant.events()]


def refuse_placeholders(tenant, group):
    """Only those that YuniKorn makes, so the controller's dry run passes."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    constraints = {
        "resourceRules": [rule | {"operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.name}},
    }
    validation = {"expression": f"!object.metadata.name.matches('^tg-.*{group}')"}
    policy = {"matchConstraints": constraints, "validations": [validation]}
    name = tenant.create_cluster_wide("ValidatingAdmissionPolicy", "refuse", spec=policy)
    binding = {"policyName": name, "validationActions": ["Deny"]}
    tenant.create_cluster_wide("ValidatingAdmissionPolicyBinding", "refuse", spec=binding)

    spec = {"containers": [{"name": "main", "image": "main"}]}
    probe = {"metadata": {"name": f"tg-{group}-probe"}, "spec": spec}
    path = f"/api/v1/namespaces/{tenant.name}/pods?dryRun=All"
    tenant.wait("the policy", lambda: name in tenant.client.http.post(path, json=probe).text)


def test_a_job_asks_again_at_once_when_a_busy_quota_turns_placeholders_away(
    yunikorn, tenant, cluster
):
    yunikorn.queue(cpu=10)
    tenant.limit(pods="20")
    with conflicting(cluster, tenant, "spark-executor", times=3):
        yunikorn.submit()
        tenant.runs(attempt=0)

    assert "PlaceholdersNotAllowed" not in str(tenant.events())


def test_refusals_before_an_admission_do_not_count_against_the_next_attempt(
    yunikorn, tenant, cluster
):
    yunikorn.queue(cpu=10)
    config = {"restartPolicy": "OnFailure", "maxRestartAttempts": 1, "restartBackoffMillis": 0}
    with conflicting(cluster, tenant, "spark-executor", times=1):
        yunikorn.submit(applicationTolerations={"restartConfig": config})
        tenant.runs(attempt=0)

    with conflicting(cluster, tenant, "spark-executor", times=1):
        tenant.end_driver(exit_code=1)
        tenant.runs(attempt=1)

    assert "PlaceholdersNotAllowed" not in str(tenant.events())


def test_a_job_stops_asking_when_the_refusals_do_not_end(yunikorn, tenant):
    yunikorn.queue(cpu=10)
    tenant.limit(pods="20")
    refuse_placeholders(tenant, "spark-executor")
    yunikorn.submit()

    tenant.reaches("PendingAdmission", reason="PlaceholdersNotAllowed", attempt=0)


def test_a_gate_mode_job_is_not_lost_when_a_quota_may_have_refused_one_placeholder(
    yunikorn, tenant
):
    tenant.kind = POD
    yunikorn.queue(cpu=10)
    tenant.limit(pods="20")
    refuse_placeholders(tenant, "spark-executor")
    yunikorn.submit()

    tenant.runs()
    tenant.event("PlaceholdersRefused")
    tenant.end_driver()
    tenant.reaches("Succeeded")


@pytest.mark.parametrize(("quota", "refused"), [(False, "spark-executor"), (True, "spark")])
def test_a_gate_mode_job_is_stopped_where_the_refusal_is_no_chance(
    quota, refused, yunikorn, tenant
):
    tenant.kind = POD
    yunikorn.queue(cpu=10)
    if quota:
        tenant.limit(pods="20")
    refuse_placeholders(tenant, refused)
    yunikorn.submit()

    tenant.reaches("SchedulingFailure", reason="PlaceholdersNotAllowed")


def test_under_soft_refused_placeholders_are_a_warning(yunikorn, tenant):
    yunikorn.queue(cpu=10)
    tenant.label_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    pod = {"spec": {"containers": [{"name": "spark", "securityContext": RESTRICTED}]}}
    yunikorn.submit(driver=pod, executor=pod, conf=gang_policy("Soft", 60))

    tenant.reaches("Running", saying="could not create its placeholders")


def rule(kind, labels):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def labelled(spec):
    return {"metadata": {"labels": {"team": "a"}}, "spec": spec}


TOGETHER = labelled(rule("podAffinity", {"team": "a"}))
# The templates, and how many nodes four executors must then be on.
RULES = {
    "together": ({"driver": TOGETHER, "executor": TOGETHER}, 1),
    "beside the driver": ({"executor": {"spec": rule("podAffinity", {"spark-role": "driver"})}}, 1),
    "apart by a label": ({"executor": labelled(rule("podAntiAffinity", {"team": "a"}))}, 4),
    "apart by role": (
        {"executor": {"spec": rule("podAntiAffinity", {"spark-role": "executor"})}},
        4,
    ),
}


@pytest.mark.parametrize("case", RULES)
def test_a_placeholder_stands_where_its_pod_can(case, yunikorn, tenant):
    templates, nodes = RULES[case]
    yunikorn.queue(cpu=5)
    yunikorn.submit(conf=slow(1) | {"spark.executor.instances": "4"}, **templates)
    tenant.reaches("Running")
    held = {pod["spec"]["nodeName"] for pod in placeholders(tenant)}
    tenant.runs(executors=4)

    assert_gang_was_reserved(tenant)
    used = {pod["spec"]["nodeName"] for pod in tenant.executors()}
    assert len(used) == nodes
    assert held <= used


def test_what_the_api_server_adds_to_a_pod_is_in_its_placeholder(yunikorn, tenant):
    yunikorn.queue(cpu=10)
    overhead = {"podFixed": {"cpu": "250m"}}
    runtime = tenant.create_cluster_wide("RuntimeClass", "vm", handler="vm", overhead=overhead)
    tenant.limit_range(defaultRequest={"cpu": "100m"})
    containers = [{"name": "spark"}, {"name": "side", "image": "side"}]
    pod = {"spec": {"runtimeClassName": runtime, "containers": containers}}
    yunikorn.submit(driver=pod, executor=pod)
    tenant.runs()

    assert_gang_was_reserved(tenant)
    groups = task_groups(tenant.audit.as_created(tenant.driver()))
    assert [group["minResource"]["cpu"] for group in groups] == ["1350m"] * 2
    assert "Warning" not in tenant.status()["admission"]["message"]


@pytest.mark.parametrize("kind", [APACHE, KUBEFLOW, POD], ids=lambda kind: kind.name)
def test_yunikorn_finds_nothing_to_warn_of(kind, yunikorn, tenant):
    tenant.kind = kind
    yunikorn.queue(cpu=3)
    yunikorn.submit()
    status = tenant.runs()
    application = assert_gang_was_reserved(tenant)

    assert [e["message"] for e in tenant.items("Event") if e["type"] == "Warning"] == []
    assert {pod["metadata"]["labels"]["spark-app-selector"] for pod in tenant.pods()} == {
        application
    }
    assert status.get("sparkApplicationId", application) == application


@pytest.mark.parametrize("webhook", [True, False], ids=["with its webhook", "without"])
def test_a_job_cannot_choose_its_user(webhook, yunikorn, tenant):
    yunikorn.webhook(webhook)
    yunikorn.queue(cpu=3)
    claimed = {
        "labels": {f"{YUNIKORN}username": "other"},
        "annotations": {f"{YUNIKORN}user.info": json.dumps({"user": "other"})},
    }
    yunikorn.submit(driver={"metadata": claimed})
    tenant.runs()

    metadata = tenant.driver()["metadata"]
    user = json.loads(metadata["annotations"].get(f"{YUNIKORN}user.info", "{}")).get("user")
    assert user == ("system:serviceaccount:sparkgate:sparkgate" if webhook else None)
    assert f"{YUNIKORN}username" not in metadata["labels"]
    tenant.event("UserIgnored")


def test_kubeflows_queue_applies_however_the_scheduler_was_chosen(cluster, yunikorn, tenant):
    tenant.kind = KUBEFLOW
    queue = yunikorn.queue(cpu=3)
    tenant.submit(queue=None, conf={SCHEDULER: "yunikorn"}, batchSchedulerOptions={"queue": queue})

    admission = tenant.runs()["admission"]
    assert (admission["queue"], bool(admission["queueIsRequested"])) == (queue, True)
    assert tenant.driver()["metadata"]["labels"][f"{YUNIKORN}queue"] == queue
    assert f"{queue}(requested)" in cluster.sparkgate("list", "-n", tenant.name)[1]


def test_a_gated_driver_that_alone_names_yunikorn_is_refused_unless_the_webhook_takes_all(
    yunikorn, tenant
):
    tenant.kind = POD
    conf = {
        "spark.kubernetes.driver.scheduler.name": "yunikorn",
        f"spark.kubernetes.driver.label.{YUNIKORN}queue": yunikorn.queue(cpu=3),
    }
    tenant.submit("taken", queue=None, conf=conf)
    tenant.runs("taken")

    yunikorn.webhook(False)
    tenant.wait("the webhook to let go", lambda: "user.info" not in dry_run(tenant))
    tenant.submit(queue=None, conf=conf)
    tenant.reaches("SchedulingFailure", reason="InvalidSpec", saying=SCHEDULER)


def test_an_executor_with_a_second_owner_goes_with_its_gated_driver(yunikorn, tenant):
    tenant.kind = POD
    yunikorn.queue(cpu=3)
    yunikorn.submit()
    tenant.runs()
    other = tenant.create({"kind": "ConfigMap", "metadata": {"name": "other"}})["metadata"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other["uid"]}
    executor = tenant.executors()[0]
    owners = [owner, *executor["metadata"]["ownerReferences"]]
    tenant.patch_metadata("Pod", executor, ownerReferences=owners)

    tenant.delete("Pod", "job")
    tenant.wait("its pods to go", lambda: not tenant.pods())


def dry_run(tenant):
    pod = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    path = f"/api/v1/namespaces/{tenant.name}/pods?dryRun=All"
    return tenant.client.http.post(path, json=pod).raise_for_status().text


def test_the_jobs_own_task_groups_are_kept_with_a_warning_where_they_are_too_small(
    yunikorn, tenant
):
    yunikorn.queue(cpu=10)
    own = [
        {"name": "spark-driver", "minMember": 1, "minResource": {"cpu": 1, "memory": "2Gi"}},
        {"name": "workers", "minMember": 2, "minResource": {"cpu": "1", "memory": "1407Mi"}},
    ]
    member = {f"spark.kubernetes.executor.annotation.{YUNIKORN}task-group-name": "workers"}
    yunikorn.submit(conf={f"{ANNOTATION}task-groups": json.dumps(own)} | member)
    tenant.runs()

    assert task_groups(tenant.audit.as_created(tenant.driver())) == own
    (warning,) = tenant.event("ReservationTooSmall")
    assert (
        "task group for its executor reserves less than its gang needs: memory"
        in warning["message"]
    )
    tenant.event("PlaceholdersReleased")


def test_unused_placeholders_are_deleted_even_when_the_driver_is_retained(yunikorn, tenant):
    yunikorn.queue(cpu=3)
    never_created = {"spec": {"serviceAccountName": "absent"}}
    yunikorn.submit(
        executor=never_created, applicationTolerations={"resourceRetainPolicy": "Always"}
    )
    tenant.reaches("Running")
    tenant.wait("two placeholders", lambda: len(placeholders(tenant)) == 2)

    tenant.end_driver()
    tenant.reaches("Succeeded")
    assert [pod["metadata"]["name"] for pod in tenant.items("Pod")] == ["job-0-driver"]


def test_a_rejected_cluster_fails_although_its_stateful_set_replaces_the_pod(yunikorn, tenant):
    tenant.kind = CLUSTER
    yunikorn.queue(cpu=2)
    yunikorn.submit()

    tenant.reaches("SchedulingFailure", reason="GangExceedsQueue")
    tenant.wait(
        "its pods to go", lambda: not tenant.items("Pod") and not tenant.items("StatefulSet")
    )


def test_a_cluster_takes_its_placeholders_and_outlives_its_masters_pod(yunikorn, tenant):
    tenant.kind = CLUSTER
    yunikorn.queue(cpu=3)
    yunikorn.submit()
    tenant.runs()
    tenant.wait("the placeholders to be replaced", lambda: not placeholders(tenant))

    first = tenant.driver()["metadata"]
    tenant.delete("Pod", first["name"])
    tenant.wait(
        "another master",
        lambda: (
            (pod := tenant.driver())["metadata"]["uid"] != first["uid"]
            and pod["status"]["phase"] == "Running"
        ),
    )
    tenant.runs(attempt=0)
