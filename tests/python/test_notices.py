"""The notice callback."""

import gc
import queue
import subprocess
import sys
import threading

import hccl
import numpy as np
import pytest
from ranks import TIMEOUT, kill, on_ranks


def join_notice_threads():
    for thread in threading.enumerate():
        if thread.name == "hccl-notices":
            thread.join(TIMEOUT)
            assert not thread.is_alive()


@on_ranks(4, killed=[1, 3])
def test_each_notice_comes_once_and_the_callback_is_inherited(rank):
    notices = []
    first = hccl.init()
    hccl.set_notice_callback(notices.append)
    kill(first, 1)
    second = hccl.recover().communicator
    kill(second, 2)
    hccl.recover().communicator.close()
    join_notice_threads()
    assert [(notice.kind, notice.rank, notice.communicator) for notice in notices] == [
        ("rank_lost", 1, first),
        ("recovered", rank // 2, first),
        ("rank_lost", 2, second),
        ("recovered", rank // 2, second),
    ]
    assert "rank 1" in notices[0].text and "completed call 0" in notices[1].text


@on_ranks(3, killed=[1])
def test_the_callback_outlives_the_parent_of_a_shrink(rank):
    notices = queue.SimpleQueue()
    with hccl.init() as world:
        parent = world.split(0)
    if rank == 2:
        return parent.close()
    parent.set_notice_callback(notices.put)
    child = parent.shrink([2])
    del parent
    gc.collect()
    kill(child, 1)
    notice = notices.get(timeout=TIMEOUT)
    assert (notice.kind, notice.rank, notice.communicator) == ("rank_lost", 1, child)
    del child, notice
    join_notice_threads()


@on_ranks(3, killed=[2])
def test_a_slow_callback_does_not_hold_up_recovery(_rank):
    has_begun, has_recovered, outcomes = threading.Event(), threading.Event(), []

    def checkpoint(_notice):
        has_begun.set()
        outcomes.append(has_recovered.wait(TIMEOUT))

    hccl.init().set_notice_callback(checkpoint)
    kill(hccl.init(), 2)
    assert has_begun.wait(TIMEOUT)
    hccl.recover()
    has_recovered.set()
    hccl.set_notice_callback(None)
    assert outcomes == [True, True]
    hccl.barrier()  # or one rank's exit would be news to the other


@on_ranks(3, killed=[0])
def test_the_callback_and_the_main_thread_share_one_recovery(_rank):
    recoveries = queue.SimpleQueue()
    world = hccl.init()
    with world.split(0) as spare:
        world.set_notice_callback(lambda notice: recoveries.put(notice.communicator.recover()))
        kill(spare, 0)
    with pytest.raises(hccl.Error):
        world.barrier()
    recovery = world.recover()
    assert recoveries.get(timeout=TIMEOUT) is recovery
    total = np.ones(1)
    recovery.communicator.all_reduce(total)
    assert total[0] == 2


@pytest.mark.parametrize("call", ["close", "abort", "set_notice_callback"])
@on_ranks(2, killed=[1])
def test_the_callback_may_end_its_own_subscription(_rank, call):
    returned = threading.Event()

    def callback(notice):
        getattr(notice.communicator, call)(*([None] if call == "set_notice_callback" else []))
        returned.set()

    world = hccl.init()
    kill(world, 1)
    world.set_notice_callback(callback)
    join_notice_threads()
    assert returned.is_set()


@on_ranks(2, killed=[1])
def test_a_later_callback_hears_of_earlier_losses(_rank):
    world = hccl.init()
    kill(world, 1)
    with pytest.raises(TypeError, match="callable"):
        world.set_notice_callback(1)
    for _ in range(2):
        notices = queue.SimpleQueue()
        world.set_notice_callback(notices.put)
        assert notices.get(timeout=TIMEOUT).rank == 1
    world.set_notice_callback(None)
    assert notices.empty()
    world.close()
    with pytest.raises(hccl.Error, match="closed"):
        world.set_notice_callback(print)
    join_notice_threads()


@on_ranks(2, killed=[1])
def test_an_exception_is_reported_and_later_notices_still_come(_rank):
    def callback(notice):
        raise LookupError(notice.kind)

    reports = []
    threading.excepthook = reports.append
    hccl.init().set_notice_callback(callback)
    kill(hccl.init(), 1)
    hccl.recover()
    hccl.set_notice_callback(None)
    assert [repr(report.exc_value) for report in reports] == ["LookupError('rank_lost')", "LookupError('recovered')"]


EXITS = {
    "running callback": """
def checkpoint(notice):
    time.sleep(0.3)
    print("saved")
comm.set_notice_callback(checkpoint)
comm.recover()
""",
    "idle callback": """
comm.set_notice_callback(lambda notice: comm)
print("saved")
""",
    "fork": """
comm.set_notice_callback(lambda notice: print("saved"))
if os.fork() == 0:
    comm.set_notice_callback(None)
    own = hccl.Communicator(hccl.get_unique_id(), 0, 1)
    own.set_notice_callback(id)
    own.recover()
    sys.exit()
assert os.wait()[1] == 0
comm.recover()
""",
}


@pytest.mark.parametrize("case", EXITS)
def test_a_program_may_exit_with_a_callback(case):
    program = "import hccl, os, sys, time\ncomm = hccl.Communicator(hccl.get_unique_id(), 0, 1)" + EXITS[case]
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stdout, result.stderr) == (0, "saved\n", "")
