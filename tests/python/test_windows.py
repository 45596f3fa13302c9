"""Put, signal and wait on a communicator."""

import gc
import weakref

import hccl
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_ranks, press_ctrl_c_soon


@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(3)
def test_puts_have_arrived_when_their_signals_have(rank, async_op):
    hccl.init()
    after, before, length = (rank + 1) % 3, (rank - 1) % 3, 100_000
    inbox = np.zeros(2 * length + rank, np.float32)
    with hccl.register_window(inbox) as window:
        handles = [
            hccl.put_signal(
                np.full(length, 10 * rank + half, np.float32), after, window, half * length + after, async_op=async_op
            )
            for half in (0, 1)
        ]
        handles.append(hccl.wait_signal(before, 2, async_op=async_op))
        for handle in handles:
            handle.wait()
        assert_array_equal(inbox, np.repeat([0, 10 * before, 10 * before + 1], [rank, length, length]))
        hccl.barrier()
    assert window.closed
    assert hccl.get_call_count() == 1


@on_ranks(2)
def test_a_wait_takes_its_signals_and_holds_up_nothing_else(rank):
    hccl.init()
    receive = hccl.recv(np.empty(1), 1 - rank, async_op=True)
    inbox = np.zeros(1)
    window = hccl.register_window(inbox)
    hccl.signal(1 - rank)
    hccl.wait_signal(1 - rank)
    second = hccl.wait_signal(1 - rank, async_op=True)
    with pytest.raises(TimeoutError):
        second.wait(0.05)
    hccl.barrier()
    with hccl.group():
        hccl.put_signal(np.full(1, rank + 1.0), 1 - rank, window)
        hccl.send(np.ones(1), 1 - rank)
    second.wait()
    receive.wait()
    assert inbox[0] == 2 - rank
    hccl.barrier()


@on_ranks(2)
def test_a_communicator_from_an_id_has_windows_too(rank):
    """In the library it does not block, so a registration ends after the call has returned."""
    unique_id = bytearray(hccl.get_unique_id() if rank == 0 else 128)
    hccl.init().broadcast(unique_id, 0)
    with hccl.Communicator(bytes(unique_id), rank, 2) as comm:
        inbox = np.zeros(1)
        comm.put_signal(np.full(1, rank + 1.0), 1 - rank, comm.register_window(inbox))
        comm.wait_signal(1 - rank)
        assert inbox[0] == 2 - rank
        comm.barrier()


@on_ranks(1)
def test_the_communicator_keeps_an_array_until_its_window_is_closed(_rank):
    hccl.init()
    arrays = [np.zeros(4), np.zeros(4)]
    dropped, closed = map(weakref.ref, arrays)
    hccl.register_window(arrays[0])
    window = hccl.register_window(arrays[1])
    del arrays
    assert closed() is not None
    window.close()
    window.close()
    gc.collect()
    assert closed() is None
    assert dropped() is not None


@on_ranks(2)
def test_bad_arguments_leave_the_window_usable(rank):
    world = hccl.init()
    with pytest.raises(ValueError, match="read-only"):
        hccl.register_window(bytes(4))
    with pytest.raises(hccl.Error, match="part of a group"), hccl.group():
        hccl.register_window(np.zeros(4))
    inbox, peer = np.zeros(4), 1 - rank
    window = hccl.register_window(inbox)
    for words, call in [
        ("same type", lambda: hccl.put_signal(np.ones(1, int), peer, window)),
        ("outside any window", lambda: hccl.put_signal(np.ones(1), peer, window, -1)),
        ("outside any window", lambda: hccl.put_signal(np.ones(1), peer, window, 2**62)),
        ("window", lambda: hccl.put_signal(np.ones(2), peer, window, 3)),
        ("peer", lambda: hccl.signal(2)),
        ("-1", lambda: hccl.wait_signal(peer, -1)),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    with pytest.raises(TypeError):
        hccl.put_signal(np.ones(1), peer, None)
    with world.split(0) as other, pytest.raises(ValueError, match="another communicator"):
        other.put_signal(np.ones(1), peer, window)

    hccl.put_signal(np.ones(1), peer, window, 3)
    hccl.wait_signal(peer)
    assert_array_equal(inbox, [0, 0, 0, 1])
    hccl.barrier()
    window.close()
    with pytest.raises(hccl.Error, match="window cannot be used"):
        hccl.put_signal(np.ones(1), peer, window)


@pytest.mark.parametrize("call", ["wait_signal", "register_window"])
@on_ranks(2)
def test_ctrl_c_ends_a_call_that_needs_the_peer(rank, call):
    with hccl.init().split(0) as spare:
        window = hccl.register_window(np.zeros(1))
        spare.barrier()
        if rank == 0:
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt):
                hccl.wait_signal(1) if call == "wait_signal" else hccl.register_window(np.zeros(1))
            with pytest.raises(hccl.Error, match="interrupted"):
                hccl.put_signal(np.ones(1), 1, window)
        spare.barrier()
