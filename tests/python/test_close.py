"""What close() promises of the bytes that have been sent."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import hccl
import numpy as np
import pytest
from ranks import TIMEOUT, run_ranks

# By default, a new connection takes this much from its sender, while its receiver acknowledges only a part.
MESSAGE_BYTES = 512 << 10

IDLE_RECEIVER = """
import sys, time, hccl, numpy
comm = hccl.Communicator(bytes.fromhex(sys.argv[1]), 1, 2)
comm.broadcast(numpy.zeros(1), root=1)
comm.send(numpy.zeros(1), 0)
time.sleep(60)
"""


@contextlib.contextmanager
def stopped_receiver():
    """Gives rank 0 of a pair whose rank 1 is stopped, and is killed at the end of the block."""
    unique_id = hccl.get_unique_id()
    receiver = subprocess.Popen([sys.executable, "-c", IDLE_RECEIVER, unique_id.hex()])
    try:
        comm = hccl.Communicator(unique_id, 0, 2)
        comm.broadcast(np.zeros(1), root=1)
        comm.recv(np.zeros(1), 1)
        receiver.send_signal(signal.SIGSTOP)
        yield comm
    finally:
        receiver.kill()
        receiver.wait()


def test_close_raises_if_a_stopped_receiver_lacks_bytes(monkeypatch):
    monkeypatch.setenv("HCCL_TRANSPORTS", "tcp")
    monkeypatch.setenv("HCCL_HOST_TIMEOUT", "1")
    has_closed = multiprocessing.get_context("fork").Event()

    def body(rank):
        comm = hccl.init()
        pid = np.array([os.getpid()])
        if rank == 1:
            comm.send(pid, 0)
            assert has_closed.wait(TIMEOUT)
            return
        comm.recv(pid, 1)
        os.kill(pid[0], signal.SIGSTOP)
        try:
            comm.send(np.zeros(MESSAGE_BYTES, "u1"), 1)
            with pytest.raises(hccl.Error, match="may not have arrived"):
                comm.close()
            assert comm.closed
        finally:
            os.kill(pid[0], signal.SIGCONT)
            has_closed.set()

    run_ranks(2, body)


def test_close_raises_if_only_a_forgotten_receive_has_seen_the_receiver_die(monkeypatch):
    monkeypatch.setenv("HCCL_TRANSPORTS", "tcp")

    def body(_rank):
        with stopped_receiver() as comm:
            comm.send(np.zeros(MESSAGE_BYTES, "u1"), 1)
            comm.recv(np.zeros(1), 1, async_op=True)
        time.sleep(1)  # the receive fails meanwhile; asking would report that
        with pytest.raises(hccl.Error, match="may not have arrived"):
            comm.close()

    run_ranks(1, body)


def test_close_raises_if_only_a_receive_from_any_rank_has_seen_the_collectives_fail(monkeypatch):
    monkeypatch.setenv("HCCL_TRANSPORTS", "tcp")

    def body(_rank):
        with stopped_receiver() as comm:
            comm.broadcast(np.zeros(MESSAGE_BYTES, "u1"), root=0)
            comm._set_timeout(0.3)
            comm.barrier(async_op=True)
            with pytest.raises(hccl.Error, match="revoked"):
                comm.recv(np.zeros(1))
            with pytest.raises(hccl.Error, match="may not have arrived"):
                comm.close()

    run_ranks(1, body)


def test_close_raises_for_a_forgotten_send_that_has_failed():
    def body(rank):
        comm = hccl.init()
        comm.barrier()
        if rank == 1:
            comm.abort()
            return
        comm.send(np.zeros(64 << 20, "u1"), 1, async_op=True)
        with pytest.raises(hccl.Error, match="nobody waited for"):
            comm.close()

    run_ranks(2, body)


@pytest.mark.parametrize("is_dropped", [False, True])
def test_close_raises_for_buckets_that_were_not_flushed(is_dropped):
    has_closed = multiprocessing.get_context("fork").Event()

    def body(rank):
        comm = hccl.init()
        buckets = comm.buckets(bucket_bytes=1024)
        if rank == 1:
            assert has_closed.wait(TIMEOUT)
            comm.abort()
            return
        buckets.add(np.zeros(1024))  # it starts, and waits for rank 1
        if is_dropped:
            del buckets
        with pytest.raises(hccl.Error, match="not flushed"):
            comm.close()
        has_closed.set()

    run_ranks(2, body)


def test_a_shrink_does_not_hide_a_forgotten_send_that_fails_later():
    def body(rank):
        comm = hccl.init()
        if rank == 2:
            comm.close()
            return
        rest = comm.shrink([2])
        rest.barrier()
        rest.close()
        if rank == 1:
            comm.abort()
            return
        comm.send(np.zeros(64 << 20, "u1"), 1, async_op=True)
        with pytest.raises(hccl.Error, match="nobody waited for"):
            comm.close()

    run_ranks(3, body)


def test_close_raises_for_a_mismatch_that_was_found_between_calls():
    errors = multiprocessing.get_context("fork").Value("i", 0)

    def body(rank):
        comm = hccl.init()
        try:
            comm.broadcast(np.zeros(1), root=rank)
            time.sleep(1.5)  # neighbours compare their latest calls twice a second
            comm.close()
        except hccl.Error as error:
            if "mismatch" in str(error):
                errors.value = 1

    run_ranks(2, body)
    assert errors.value == 1
