"""Rules over everything that can be gathered about a job that has a driver.

Some need Events, quotas, RBAC or a log, which are read only for a job that looks unwell.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from controller.diagnosis.pods import UNSCHEDULABLE, pod_problem, start_problem
from controller.job.demand import PodSet
from controller.job.job import Job
from controller.job.metadata import GATE
from controller.job.pod import Pod
from controller.kube.events import Event
from controller.kube.objects import parse_time
from controller.kube.quantities import Amounts, format_quantity
from controller.kube.quotas import ResourceQuota
from statemachine.notes import Note, Outlook, Reason
from statemachine.record import UNQUEUED

# In seconds.
SUSPECT_AFTER = 10  # a pod that has not started by then is worth a closer look
_MOMENT = 30  # what is normal for a moment counts as a cause once it has lasted this long
_RECENT = 300
_EVENTS_KEPT = 3600  # by default

_HELD_BY_QUEUE = (Reason.WAITING_TO_GROW, Reason.WAITING_FOR_QUEUE)


@dataclass(frozen=True, slots=True)
class Readings:
    """What only further requests can tell."""

    at: float
    events: Sequence[Event] = ()
    quotas: Sequence[ResourceQuota] = ()
    may_create_pods: bool | None = None  # the driver's service account; None if unknown
    log: str = ""


@dataclass(frozen=True, slots=True)
class Evidence:
    now: float
    driver: Pod
    executors: Sequence[Pod] = ()
    wanted_executors: int = 0
    executor_requests: Amounts = field(default_factory=dict)
    lacks_cpu_limit: bool = False  # the executors do, though the driver states one
    elastic: bool = False
    queued: bool = False
    held_by_queue: bool = False  # its status says that its queue keeps pods waiting
    unwell_for: float = 0
    readings: Readings = Readings(0)

    @classmethod
    def of(cls, job: Job, driver: Pod, executors: Sequence[Pod], now: float) -> "Evidence":
        demand, record = job.demand, job.record
        workers = demand.workers if demand else None
        return cls(
            now,
            driver,
            executors,
            wanted_executors=workers.count if workers else 0,
            executor_requests=workers.requests if workers else {},
            lacks_cpu_limit=bool(
                demand and workers and _limits_cpu(demand.leader) and not _limits_cpu(workers)
            ),
            elastic=bool(demand and demand.elastic),
            queued=record is not None and record.queue.scheduler != UNQUEUED,
            held_by_queue=record is not None and record.note.reason in _HELD_BY_QUEUE,
        )

    @property
    def lacks_executors(self) -> bool:
        """The driver runs, and executors that it should have asked for do not even exist."""
        running = self.driver.live and self.driver.status.phase == "Running"
        wanted = self.wanted_executors
        if self.elastic:  # later on, it may simply be idle
            wanted = min(wanted, 1) if self.age(self.driver) < _RECENT else 0
        return running and sum(pod.live for pod in self.executors) < wanted

    def starting(self) -> Iterator[tuple[str, Pod]]:
        """The pods that are not ready yet, each with what to call it."""
        for pod in (self.driver, *self.executors):
            # An executor behind our own gate waits for quota, which the status says.
            if pod.live and not pod.spark_ready and GATE not in pod.gates:
                yield _called(pod), pod

    def told_by_events(self) -> Iterator[Pod]:
        """The starting pods of which an Event can say more than their own status does.

        A scheduler that finds no node says so in a condition, and a kubelet's Events matter only
        until the containers have been created.
        """
        for _, pod in self.starting():
            scheduled = pod.status.condition("PodScheduled")
            unschedulable = scheduled is not None and scheduled.status == "False"
            if pod.status.phase == "Pending" and not unschedulable:
                yield pod

    def age(self, pod: Pod) -> float:
        return self.now - pod.metadata.created


def _limits_cpu(pod_set: PodSet) -> bool:
    containers = pod_set.template["spec"]["containers"]
    return all("cpu" in each.get("resources", {}).get("limits", ()) for each in containers)


def _called(pod: Pod) -> str:
    if pod.leads:
        return f"the {pod.role}"
    return "a worker" if pod.role == "worker" else "an executor"


NO_SCHEDULER = Note.stuck(
    "NoScheduler",
    "No scheduler has looked at {pod}, which names {scheduler}.",
    "Correct spark.kubernetes.scheduler.name, or start that scheduler.",
)
STARVED = Note.stuck(
    "ExecutorsStarved",
    "The driver runs, and the cluster has no room left for its executors.",
    "Give jobs a queue, so that a driver starts only when its whole gang fits.",
)
MOUNT_FAILED = Note.stuck(
    "MountFailed", "A volume of {pod} cannot be mounted.", "Create the Secret, ConfigMap or claim."
)
NETWORK_FAILED = Note.stuck(
    "PodNetworkFailed",
    "The node cannot set up the network of {pod}.",
    "Free pod addresses in its subnet, or repair the network plugin.",
)
INITIALIZING = Note.waiting(
    "InitContainerRunning",
    "Init container {container} of {pod} has not finished.",
    "If this lasts, read that container's log.",
)
DRIVER_FORBIDDEN = Note.stuck(
    "DriverForbidden",
    "The driver's service account {account} may not create executors.",
    "Bind it to a Role like the one in examples/driver-rbac.yaml.",
)
OVER_QUOTA = Note.stuck(
    "ExecutorsOverQuota",
    "The namespace's ResourceQuota has no room for the executors.",
    "Raise the quota or free some of it, or use fewer executors.",
)
LIMITS_REQUIRED = Note.stuck(
    "LimitsRequired",
    "The namespace's ResourceQuota requires a limit that the executors do not set.",
    "Set spark.kubernetes.executor.limit.cores.",
)
EXECUTORS_REFUSED = Note.stuck(
    "ExecutorsRefused",
    "A LimitRange or Pod Security refuses the executors.",
    "Set what it asks for in the executors' template.",
)
EXECUTORS_OUT_OF_MEMORY = Note.stuck(
    "ExecutorsOutOfMemory",
    "Executors are being killed for using more than their memory limit.",
    "Raise spark.executor.memoryOverhead.",
)
EXECUTOR_CHURN = Note.stuck(
    "ExecutorChurn",
    "Executors keep dying and being replaced.",
    "Read an executor's log; check that it can reach the driver's Service, and NetworkPolicies.",
)
TOO_MANY_SERVICES = Note.stuck(
    "TooManyServices",
    "The namespace has so many Services that their variables overflow the driver's environment.",
    "Set enableServiceLinks: false in both pod templates, or delete old Services.",
)
NO_EXECUTORS = Note.waiting(
    "NoExecutors",
    "The driver runs, and has not asked for any executor.",
    "It may be working alone. If this lasts, read its log.",
)

# A pattern in the end of the driver's log -> what it means.
LOG_SIGNS = {
    r"[Aa]rgument list too long": TOO_MANY_SERVICES,
    r"exceeded quota": OVER_QUOTA,
    r"failed quota.{0,300}must specify": LIMITS_REQUIRED,
    r"violates PodSecurity|usage per (?:Container|Pod)": EXECUTORS_REFUSED,
    r"User \S{1,400} cannot (?:get|list|watch|create) resource \W{1,3}pods": DRIVER_FORBIDDEN,
}


def _starvation(e: Evidence) -> Note | None:
    for name, pod in e.starting():
        found = start_problem(name, pod.status, ())
        crowded = found and found.is_one_of(UNSCHEDULABLE) and "Insufficient" in found.evidence
        if found and crowded and pod is not e.driver and not e.queued:
            return STARVED.about(found.evidence)
    return None


def _own_status(e: Evidence) -> Note | None:
    found = (
        pod_problem(name, pod) for name, pod in e.starting() if pod.bound or not e.held_by_queue
    )
    return next(filter(None, found), None)


def _no_scheduler(e: Evidence) -> Note | None:
    """Events are read for only a few pods, so one that was heard of speaks for all."""
    heard = {event.involved_object.uid for event in e.readings.events}
    unbound = [(name, pod) for name, pod in e.starting() if not pod.bound]
    if any(pod.status.conditions or pod.metadata.uid in heard for _, pod in unbound):
        return None
    for name, pod in unbound:
        limit = _MOMENT if pod.scheduler == "default-scheduler" else SUSPECT_AFTER
        age = e.readings.at - pod.metadata.created
        if age >= limit and not (e.held_by_queue and age > _EVENTS_KEPT):
            return NO_SCHEDULER.about(pod=name, scheduler=pod.scheduler)
    return None


def _kubelet_events(e: Evidence) -> Note | None:
    pending = {
        pod.metadata.uid: name for name, pod in e.starting() if pod.status.phase == "Pending"
    }
    for event in e.readings.events:
        if name := pending.get(event.involved_object.uid):
            if event.reason == "FailedCreatePodSandBox":
                return NETWORK_FAILED.about(event.message, pod=name)
            # Spark's own ConfigMaps arrive just after the pod, so one such warning is normal.
            ours = "spark-conf-volume" in event.message or "pod-template-volume" in event.message
            if event.reason == "FailedMount" and (not ours or event.last - event.first > _MOMENT):
                return MOUNT_FAILED.about(event.message, pod=name)
    return None


def _initializing(e: Evidence) -> Note | None:
    for name, pod in e.starting():
        initialized = pod.status.condition("Initialized")
        running = [
            c.name for c in pod.status.init_container_statuses if c.state.running is not None
        ]
        if (
            initialized
            and initialized.status == "False"
            and running
            and e.age(pod) >= SUSPECT_AFTER
        ):
            return INITIALIZING.about(pod=name, container=running[-1])
    return None


def _log(e: Evidence) -> Note | None:
    # An old complaint in the log of a job that has since got its executors is no cause.
    return _sign_in(e.readings.log, LOG_SIGNS, e.driver) if e.lacks_executors else None


def _sign_in(log: str, signs: Mapping[str, Note], driver: Pod) -> Note | None:
    for pattern, finding in signs.items():
        if match := re.search(f"(?:{pattern}).{{0,300}}", log):
            return finding.about(match[0], account=driver.service_account)
    return None


def only_signs(log: str) -> str:
    """All that the rules need of a log, which is small enough to keep."""
    matches = (re.search(f"(?:{pattern}).{{0,300}}", log) for pattern in LOG_SIGNS)
    return "\n".join(match[0] for match in matches if match)


def cause_of_failure(driver: Pod, log: str) -> Note | None:
    """A driver survives the other signs, so they do not say why it has failed."""
    fatal = {k: v for k, v in LOG_SIGNS.items() if v.is_one_of(TOO_MANY_SERVICES, DRIVER_FORBIDDEN)}
    found = _sign_in(log, fatal, driver)
    return replace(found, outlook=Outlook.FAILED) if found else None


def _quota(e: Evidence) -> Note | None:
    needs = {f"requests.{name}": amount for name, amount in e.executor_requests.items()}
    needs["pods"] = 1000
    for quota in e.readings.quotas if e.lacks_executors else ():
        for key, hard in quota.hard.items():
            used = quota.used.get(key, 0)
            if key == "limits.cpu" and e.lacks_cpu_limit and not e.executors:
                return LIMITS_REQUIRED.about(f"ResourceQuota {quota.metadata.name} counts {key}")
            if key in needs and used + needs[key] > hard:
                name = key.removeprefix("requests.")
                amounts = " of ".join(format_quantity(name, each) for each in (used, hard))
                return OVER_QUOTA.about(
                    f"ResourceQuota {quota.metadata.name}: {key} is at {amounts}"
                )
    return None


def _rbac(e: Evidence) -> Note | None:
    if e.lacks_executors and not e.executors and e.readings.may_create_pods is False:
        return DRIVER_FORBIDDEN.about(account=e.driver.service_account)
    return None


def _out_of_memory(e: Evidence) -> Note | None:
    ends = [c.state.terminated for pod in e.executors for c in pod.status.container_statuses]
    killed = sum(
        end is not None
        and end.reason == "OOMKilled"
        and e.now - (parse_time(end.finished_at) or e.now) < _RECENT
        for end in ends
    )
    if killed > 1 or (killed and sum(pod.spark_runs for pod in e.executors) < e.wanted_executors):
        return EXECUTORS_OUT_OF_MEMORY.about(f"{killed} were OOMKilled")
    return None


def _churn(e: Evidence) -> Note | None:
    if e.elastic or e.held_by_queue or not e.executors or _keeps_its_executors(e):
        return None
    started = max(map(_executor_id, e.executors))
    live = sum(pod.live for pod in e.executors)
    gone = started - live
    # Over a long run, nodes come and go. Churn is many replacements in a short time.
    many = gone > max(2 * e.wanted_executors, live, 3) and gone > e.age(e.driver) / 60
    if many and min(map(e.age, e.executors)) < _RECENT:
        return EXECUTOR_CHURN.about(f"{gone} of {started} executors have gone")
    return None


def _keeps_its_executors(e: Evidence) -> bool:
    """Those that come and go are then extra ones, which we delete if the queue has no room."""
    lasting = sum(
        pod.live and (_executor_id(pod) <= e.wanted_executors or e.age(pod) >= _RECENT)
        for pod in e.executors
    )
    return 0 < e.wanted_executors <= lasting


def _executor_id(pod: Pod) -> int:
    """Spark counts from 1, and never uses a number twice."""
    label = pod.metadata.labels.get("spark-exec-id", "")[:9]
    return int(label) if label.isdecimal() else 0


def _no_executors(e: Evidence) -> Note | None:
    alone = e.lacks_executors and not (e.elastic or e.executors)
    return NO_EXECUTORS if alone and e.unwell_for >= 2 * _MOMENT else None


RULES: tuple[Callable[[Evidence], Note | None], ...] = (
    _starvation,
    _own_status,
    _kubelet_events,
    _no_scheduler,
    _initializing,
    _log,
    _quota,
    _rbac,
    _out_of_memory,
    _churn,
    _no_executors,
)


def diagnose(evidence: Evidence) -> Note | None:
    return next(filter(None, (rule(evidence) for rule in RULES)), None)


def needs_readings(finding: Note) -> bool:
    """Whether the pods alone could not have shown it."""
    others = (NO_SCHEDULER, MOUNT_FAILED, NETWORK_FAILED, NO_EXECUTORS)
    return finding.is_one_of(*others, *LOG_SIGNS.values())
