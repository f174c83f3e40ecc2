"""The work queue, the workers and the supervisor."""

import asyncio
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controller.kube import clock
from controller.kube.errors import ApiError
from controller.kube.objects import Metadata, Partial
from controller.runtime.lanes import Lanes
from controller.runtime.outage import WriteOutage
from controller.runtime.store import Store
from controller.runtime.supervisor import Supervisor
from controller.runtime.workers import RetryError, Workers
from controller.runtime.workqueue import Priority, WorkQueue
from tests.support.jobs import PROJECT


def waiting(queue):
    return sum(map(queue.depth, Priority))


async def drain(queue):
    keys = []
    while waiting(queue):
        keys.append((await queue.take()).key)
        queue.done(keys[-1])
    return keys


async def test_keys_come_by_priority_then_in_order_and_only_once():
    queue = WorkQueue()
    for key in "abc":
        queue.add(key, Priority.BULK)
    queue.add("d", Priority.NORMAL)
    queue.add("c", Priority.URGENT)
    queue.add("a", Priority.BACKGROUND)
    assert await drain(queue) == ["c", "d", "a", "b"]


@pytest.mark.parametrize("other", [Priority.BULK, Priority.QUEUED])
async def test_a_burst_costs_another_group_one_turn_whatever_its_priority(other):
    for burst in (Priority.URGENT, Priority.NORMAL, Priority.BULK, Priority.QUEUED):
        queue = WorkQueue(group_of=lambda key: key[0])
        for number in range(5000):
            queue.add(f"a{number}", burst)
        queue.add("b", other)
        assert [(await queue.take()).key for _ in range(3)] == ["a0", "b", "a1"]


async def test_groups_take_turns_for_reserved_workers_and_in_the_background():
    queue = WorkQueue(group_of=lambda key: key[0])
    for key in ("x1", "x2", "y1"):
        queue.add(key, Priority.BACKGROUND)
    queue.add("c1", Priority.NORMAL)
    for key in ("a1", "a2", "b1"):
        queue.add(key, Priority.URGENT)
    assert [(await queue.take(Priority.URGENT)).key for _ in range(3)] == ["a1", "b1", "a2"]
    assert await drain(queue) == ["c1", "x1", "y1", "x2"]


@given(st.lists(st.tuples(st.none() | st.integers(0, 11), st.sampled_from(Priority))))
def test_lanes_give_a_groups_most_urgent_key_and_hold_none_back(script):
    lanes, model = Lanes(lambda key: key % 3), {}
    for key, priority in script:
        if key in model:
            lanes.remove(key, model.pop(key))
        elif key is not None:
            lanes.add(key, priority)
            model[key] = priority
        elif (taken := lanes.pop(priority)) is None:
            assert all(each > priority for each in model.values())
        else:
            assert taken == min((k for k in model if k % 3 == taken % 3), key=model.get)
            assert model[taken] <= max(Priority.QUEUED, min(model.values()))
            assert model.pop(taken) <= priority
        assert Counter(model.values()) == Counter({each: lanes.depth(each) for each in Priority})


async def test_a_key_that_changes_while_held_runs_once_more_afterwards():
    queue = WorkQueue()
    queue.add("a")
    await queue.take()
    queue.add("a", Priority.BULK)
    queue.add("a", Priority.URGENT)
    assert waiting(queue) == 0

    queue.done("a")
    assert (queue.depth(Priority.URGENT), await drain(queue)) == (1, ["a"])


async def test_the_queue_is_busy_until_its_last_pass_has_ended():
    queue = WorkQueue()
    queue.add_after("later", 3600, Priority.NORMAL)
    assert not queue.busy()
    queue.add("a")
    assert queue.busy()
    await queue.take()
    assert queue.busy()
    queue.done("a")
    assert not queue.busy()


async def test_delays_merge_to_the_earlier_time_and_the_higher_priority():
    queue = WorkQueue()
    queue.add_after("a", 3600, Priority.URGENT)
    queue.add_after("a", 0, Priority.BULK)
    queue.add_after("a", 7200, Priority.NORMAL)
    assert (await queue.take()).priority is Priority.URGENT

    queue.add_after("b", 3600, Priority.URGENT)
    queue.add("b", Priority.BULK)
    assert (await queue.take()).priority is Priority.URGENT


async def test_a_deadline_does_not_raise_the_priority_of_earlier_passes():
    queue, priorities = WorkQueue(), []

    async def reconcile(_):
        return 3600 if len(priorities) < 2 else queue.close()

    def note(work, *_):
        priorities.append(work.priority)
        queue.add(work.key, Priority.QUEUED)

    queue.add("a", Priority.BULK)
    await Workers(queue, reconcile, general=1, reserved=0, observer=note).run()
    assert priorities == [Priority.BULK, Priority.QUEUED, Priority.QUEUED]


async def test_a_deadline_holds_until_it_is_replaced():
    queue = WorkQueue()
    for key, delays in {"withdrawn": (0, None), "moved": (0, 3600), "kept": (0,)}.items():
        for delay in delays:
            queue.set_deadline(key, delay)
    queue.add("kept", Priority.BACKGROUND)
    queue.done((await queue.take()).key)  # a pass that fails sets no new one

    due = await queue.take()
    assert (due.key, due.priority, waiting(queue)) == ("kept", Priority.NORMAL, 0)


def test_backoff_doubles_per_key_up_to_its_limit_and_is_forgiven():
    queue = WorkQueue(first_backoff=1, max_backoff=8)
    for limit in (1, 2, 4, *[8] * 2000):
        assert 0.8 * limit <= queue.backoff("a") <= limit
    assert queue.backoff("b") <= 1
    queue.forgive("a")
    assert queue.backoff("a") <= 1


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from(Priority), st.integers(0, 3))))
def test_no_key_is_lost_or_given_to_two_workers(script):
    async def run():
        queue, changed, active = WorkQueue(), set(), Counter()

        async def reconcile(key):
            changed.discard(key)
            active[key] += 1
            await asyncio.sleep(0)
            overlaps.append(active[key] > 1)
            active[key] -= 1

        workers = asyncio.create_task(Workers(queue, reconcile, general=3, reserved=1).run())
        for key, priority, turns in script:
            changed.add(key)
            queue.add(key, priority)
            for _ in range(turns):
                await asyncio.sleep(0)
        for _ in range(50):
            await asyncio.sleep(0)
        queue.close()
        await workers
        assert not changed

    overlaps = []
    asyncio.run(run())
    assert not any(overlaps)


async def test_an_urgent_key_does_not_wait_for_busy_workers_and_closing_drains():
    queue, done, gate, served = WorkQueue(), [], asyncio.Event(), asyncio.Event()

    async def reconcile(key):
        if key == "urgent":
            served.set()
        await gate.wait()
        done.append(key)

    for key in range(5):
        queue.add(key, Priority.BULK)
    workers = asyncio.create_task(Workers(queue, reconcile, general=2, reserved=1).run())
    while waiting(queue) > 3:  # noqa: ASYNC110 (a turn of the loop at a time)
        await asyncio.sleep(0)
    queue.add("urgent", Priority.URGENT)
    await served.wait()

    queue.close()
    gate.set()
    await workers
    assert done == [0, 1, "urgent"]


@pytest.mark.parametrize("priority", [Priority.NORMAL, Priority.BULK, Priority.BACKGROUND])
async def test_an_urgent_pass_waits_for_one_idle_pass_at_each_step(priority):
    queue, passes, steps = WorkQueue(), [], 10

    async def reconcile(key):
        passes.append(key)
        if key == 50:
            queue.add("urgent", Priority.URGENT)
        elif key == "urgent":
            for _ in range(steps):
                await asyncio.sleep(0)
            queue.close()

    for key in range(500):
        queue.add(key, priority)
    await Workers(queue, reconcile, general=12, reserved=1).run()

    assert len(passes[passes.index("urgent") + 1 :]) <= steps


async def test_every_way_of_failing_is_tried_again():
    queue, results = WorkQueue(first_backoff=0.001), []
    script = [
        ApiError(409, "Conflict", ""),
        ApiError(500, "", ""),
        RetryError("later", 0),
        KeyError(),
        0.001,
    ]

    async def reconcile(_):
        if not script:
            return queue.close()
        if isinstance(step := script.pop(0), Exception):
            raise step
        return step

    queue.add("a")
    await Workers(
        queue, reconcile, 1, 0, observer=lambda _, result, __: results.append(result)
    ).run()
    assert results == ["conflict", "error", "retry", "error", "ok", "ok"]


def test_a_store_keeps_its_indexes_in_step():
    def item(name, team, version):
        return Partial(
            Metadata(name, "ns", resource_version=version, labels={"team": team} if team else {})
        )

    store = Store({"team": lambda each: each.metadata.labels.get("team")})
    kept, moved, gone = item("kept", "x", "1"), item("moved", "x", "2"), item("gone", None, "3")
    store.replace([kept, moved, gone])

    changes = store.replace([kept, after := item("moved", "y", "4")])
    assert changes == [(gone, None), (moved, after)]
    assert (list(store.find("team", "x")), list(store.find("team", "y"))) == ([kept], [after])


async def test_a_crashed_task_fails_health_and_stops_the_process():
    async def crash():
        raise RuntimeError

    async with Supervisor() as supervisor:
        assert supervisor.problem() is None
        supervisor.start("informers", crash())
        assert not await supervisor.unless_stopped(asyncio.Event().wait())
        assert supervisor.problem() == "the task informers crashed"


async def test_a_stalled_loop_fails_health(monkeypatch):
    async with Supervisor() as supervisor:
        later = time.monotonic() + 40
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: later)
            assert supervisor.problem() == "the event loop stalled for 40 s"


@pytest.mark.parametrize("package", ["runtime", "kube"])
def test_the_framework_has_no_word_of_spark_in_it(package):
    sources = list((PROJECT / "controller" / package).glob("*.py"))
    assert sources
    assert [path.name for path in sources if "spark" in path.read_text().lower()] == []


def test_an_outage_of_writes_ends_with_the_last_retry_or_is_forgotten(monkeypatch):
    outage = WriteOutage()

    def at(moment):
        monkeypatch.setattr(clock, "now", lambda: moment)
        return outage

    at(100).failed("holder")
    at(101).failed("other")
    at(102).answered("other")
    assert at(110).ended_at == 110
    at(120).answered("holder")
    assert at(130).ended_at == 120

    at(200).failed("deleted")
    assert at(400).ended_at == 290
    at(500).failed("other")
    at(501).answered("other")
    assert at(510).ended_at == 501


def test_a_key_that_fails_while_others_are_answered_is_no_outage(monkeypatch):
    outage = WriteOutage()

    def at(moment):
        monkeypatch.setattr(clock, "now", lambda: moment)
        return outage

    at(100).failed("bad")
    at(110).failed("bad")
    assert at(115).ended_at == 115
    at(120).answered("other")
    for moment in (130, 180, 230):
        at(moment).failed("bad")
    assert at(240).ended_at == 130

    at(250).failed("other")
    at(260).failed("bad")
    assert at(270).ended_at == 270
    at(280).answered("other")
    assert at(300).ended_at == 280
