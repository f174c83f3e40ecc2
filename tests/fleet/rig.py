"""The fleet, and a team that has the same namespace on each of its clusters."""

import contextlib

from sandbox import fleet as multikueue
from sandbox.kueue import NAMESPACE, KueueSettings
from tests.faults.proxy import Proxy
from tests.support.audit import job_of
from tests.support.chart import rendered
from tests.support.cluster import Cluster
from tests.support.kinds import KINDS
from tests.support.relay import Relay

MANAGER, WORKERS = "manager", multikueue.worker_names(2)
THROUGH_MULTIKUEUE = {"admissionChecksStrategy": {"admissionChecks": [{"name": multikueue.CHECK}]}}
# The manager waits this long for pods that it has no word of.
QUICK = {"spec": {"terminationGracePeriodSeconds": 1}}
_LEADERS = {kind.leader for kind in KINDS}


def _account_for_manager(worker):
    """It has what the chart grants, and what Kueue's guide does for Kueue's own kinds."""
    name, client = "multikueue-sa", worker.client
    client.apply({"kind": "ServiceAccount", "metadata": {"name": name, "namespace": NAMESPACE}})
    role, binding = (
        each
        for kind in ("ClusterRole", "ClusterRoleBinding")
        for each in rendered(kind, multiKueue={"workerServiceAccount": name})
        if each["metadata"]["name"].endswith("-multikueue-worker")
    )
    kueues = {
        "apiGroups": ["", "apps", "batch", "kueue.x-k8s.io"],
        "resources": ["*"],
        "verbs": ["*"],
    }
    client.apply(role | {"rules": [*role["rules"], kueues]})
    client.apply(binding)
    return {"token": worker.token(NAMESPACE, name)}


class Fleet:
    def __init__(self, stack, directories):
        settings = multikueue.as_manager(KueueSettings(), workerLostTimeout="5s")
        self.clusters, self.proxies, self.controllers = {}, {}, {}
        for name in (MANAGER, *WORKERS):
            overrides = settings.overrides if name == MANAGER else {}
            cluster = stack.enter_context(Cluster(directories.mktemp(name), **overrides))
            authority = cluster.sandbox.directory / "pki" / "tls.crt"
            proxy = Proxy(str(cluster.client.http.base_url), authority)
            stack.callback(proxy.close)
            kubeconfig = cluster.kubeconfig_with("proxied", server=proxy.url)
            controller = cluster.controller("--kinds=apache,kubeflow,pods", kubeconfig=kubeconfig)
            self.clusters[name], self.proxies[name] = cluster, proxy
            self.controllers[name] = stack.enter_context(controller)

        self.manager = self.clusters[MANAGER]
        self.relays = {name: Relay(self.clusters[name].client) for name in WORKERS}
        relayed = {}
        for name, relay in self.relays.items():
            stack.callback(relay.close)
            worker = self.clusters[name]
            relayed[name] = worker.kubeconfig_with(
                "relayed", _account_for_manager(worker), relay.url
            )
        multikueue.join(self.manager.client, relayed)
        self.with_contexts = self.manager.kubeconfig_with("fleet", self.manager.admin_user)
        multikueue.add_contexts(self.with_contexts, {n: self.clusters[n].admin for n in WORKERS})

    def is_connected(self, worker):
        return multikueue.is_connected(self.manager.client, worker)

    @contextlib.contextmanager
    def cut_off(self, worker):
        self.relays[worker].cut()
        try:
            yield
        finally:
            self.relays[worker].mend()


class Team:
    def __init__(self, stack, fleet):
        self.fleet = fleet
        self.manager = stack.enter_context(fleet.manager.tenant())
        self.name = self.manager.name
        self.workers = {
            n: stack.enter_context(fleet.clusters[n].tenant(self.name)) for n in WORKERS
        }
        self.excused = set()

    def uses(self, kind):
        for tenant in (self.manager, *self.workers.values()):
            tenant.kind = kind

    def queues(self, manager=100, workers=(3, 3), **spec):
        self.manager.queue(cpu=manager, **THROUGH_MULTIKUEUE, **spec)
        for tenant, cpu in zip(self.workers.values(), workers, strict=True):
            tenant.queue(cpu=cpu, **spec)

    def priority(self, name, value):
        for tenant in (self.manager, *self.workers.values()):
            made = tenant.create_cluster_wide("WorkloadPriorityClass", name, value=value)
        return made

    def submit(self, job="job", **fields):
        return self.manager.submit(job, **{"driver": QUICK, "executor": QUICK} | fields)

    def cluster_of(self, job="job"):
        admitted = self.manager.workload_where(
            "a worker", lambda w: w.get("status", {}).get("clusterName"), job
        )
        return admitted["status"]["clusterName"]

    def runs(self, job="job", attempt=0, executors=2):
        """Returns the worker's tenant."""
        self.manager.reaches("Running", job, attempt=attempt)
        worker = self.workers[self.cluster_of(job)]
        worker.runs(job, attempt, executors)
        return worker

    def ends(self, state, job="job", **conditions):
        """The state must outlast the worker, since the manager decides anew once it is back."""
        self.manager.reaches(state, job, **conditions)
        self.manager.wait(
            "its return", lambda: "dispatch" not in self.manager.status(job)["admission"]
        )
        status = self.manager.reaches(state, job, **conditions)
        for worker in self.workers.values():
            worker.wait("its copy to go", lambda w=worker: not (w.workload(job) or w.pods(job)))
        return status

    def does(self, *arguments, kubeconfig=None):
        code, output, errors = self.fleet.manager.sparkgate(
            *arguments, "-n", self.name, kubeconfig=kubeconfig
        )
        assert code == 0, errors
        return output

    def ran(self, attempts, job="job"):
        audits = (self.fleet.clusters[name].audit for name in WORKERS)
        assert sum(len(each.drivers_created(self.name, job)) for each in audits) == attempts

    def close(self):
        """Each cluster's own history is audited when its tenant closes."""
        for kind in KINDS:
            for job in self.manager.jobs(kind):
                self.manager.delete(kind.api, job["metadata"]["name"])
        self.manager.wait("the Workloads to go", lambda: not self.manager.items("Workload"), 90)
        broken = self._violations() - self.excused
        assert not broken, broken

    def _violations(self):
        events = [
            (event["at"], name, event)
            for name, cluster in self.fleet.clusters.items()
            for event in cluster.audit.events(self.name)
        ]
        drivers, reserved, found = {}, set(), set()
        for _, cluster, event in sorted(events, key=lambda each: each[0]):
            stored, exists = event["object"], event["type"] != "DELETED"
            metadata, status, job = stored["metadata"], stored.get("status", {}), job_of(stored)
            if stored["kind"] == "Workload" and cluster == MANAGER:
                (reserved.add if exists and "admission" in status else reserved.discard)(job)
            elif metadata["labels"].get("spark-role") in _LEADERS and job:
                drivers[metadata["uid"]] = job
                if not exists or status["phase"] in ("Succeeded", "Failed"):
                    del drivers[metadata["uid"]]
                if cluster == MANAGER:
                    found.add("a driver on the manager")
            if len(set(drivers.values())) < len(drivers):
                found.add("two live drivers")
            if not reserved >= set(drivers.values()):
                found.add("a driver without quota on the manager")
        return found
