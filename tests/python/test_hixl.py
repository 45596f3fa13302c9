"""hccl.hixl: endpoints, and transfers of ranges. Each test has a process of its own, since the library has threads."""

import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import hccl
import numpy as np
import pytest
from endpoints import ADDRESS, Server, connected, refusing_address
from hccl import hixl
from numpy.testing import assert_array_equal
from ranks import TIMEOUT, on_ranks, press_ctrl_c_soon


@pytest.mark.parametrize("transport", ["shm", "tcp"])
@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(1)
def test_ranges_arrive_before_their_note(_rank, transport, async_op):
    os.environ["HCCL_TRANSPORTS"] = transport
    with connected() as (server, client, peer):
        assert peer.transport == transport
        half = 1 << 19
        served, own = np.zeros(2 * half, np.int32), np.arange(2 * half, dtype=np.int32)
        offer = server.register(served, "served", readable=True, writable=True)
        client.register(own)
        assert peer.lookup("served") == hixl.Region(key=offer.key, nbytes=served.nbytes)

        swapped = [(own[:half], offer.key, served.nbytes // 2), (own[half:], offer.key, 0)]
        write = peer.write(swapped, note=b"a\0b", async_op=async_op)
        notification = server.take_notification(TIMEOUT)
        assert_array_equal(served, np.roll(own, half))
        assert notification.note == b"a\0b"
        write.wait()
        assert write.done()

        peer.read([(own, offer.key, 0)], async_op=async_op).wait()
        assert_array_equal(own, served)
        notification.peer.notify(b"")
        assert client.take_notification(TIMEOUT) == hixl.Notification(peer, b"")
        with pytest.raises(TimeoutError):
            server.take_notification(0)


@on_ranks(1)
def test_it_takes_tensors_and_read_only_buffers(_rank):
    import torch

    with connected() as (server, client, peer):
        source, tensor = b"\x80\x3f\x00\x40", torch.zeros(3, dtype=torch.bfloat16)
        key = server.register(source, readable=True).key
        client.register(tensor)
        peer.read([(tensor[1:], key, 0)])
        assert tensor.tolist() == [0, 1, 2]


@pytest.mark.parametrize("closed", ["registration", "endpoint", "nothing"])
@on_ranks(1)
def test_an_array_is_kept_while_it_is_registered(_rank, closed):
    endpoint, array = hixl.Endpoint(ADDRESS), np.zeros(4)
    kept = weakref.ref(array)
    registration = endpoint.register(array, writable=True)
    del array
    if closed == "nothing":
        del registration
    gc.collect()
    assert kept() is not None
    if closed == "nothing":
        del endpoint
    else:
        (registration if closed == "registration" else endpoint).close()
        assert registration.closed
        registration.close()
    assert kept() is None


@on_ranks(1)
def test_bad_arguments_lose_nothing(_rank):
    with connected() as (server, client, peer):
        served, own, frozen = np.zeros(4), np.ones(4), bytes(8)
        key = server.register(served, "served", writable=True).key
        client.register(own)
        client.register(frozen)
        with server.register(np.zeros(4), writable=True) as stale:
            pass
        for error, words, call in [
            (TypeError, "buffer protocol", lambda: client.register([1])),
            (ValueError, "C-contiguous", lambda: client.register(np.ones(4)[::2])),
            (ValueError, "read-only", lambda: client.register(b"text", writable=True)),
            (ValueError, "null byte", lambda: client.register(np.ones(1), "a\0")),
            (ValueError, "served", lambda: server.register(np.ones(1), "served")),
            (ValueError, "absent", lambda: peer.lookup("absent")),
            (ValueError, "timeout", lambda: client.take_notification(-1)),
            (ValueError, "timeout", lambda: client.connect(server.address, server.token, float("nan"))),
            (ValueError, "read-only", lambda: peer.read([(frozen, key, 0)])),
            (ValueError, "offset is -8", lambda: peer.write([(own, key, -8)])),
            (TypeError, "note must be bytes", lambda: peer.notify("text")),
            (ValueError, "1024", lambda: peer.notify(bytes(1025))),
            (ValueError, "regist", lambda: peer.write([(np.ones(4), key, 0)])),
            (ValueError, "ends at byte 40", lambda: peer.write([(own[:1], key, 0), (own, key, 8)])),
            (ValueError, "deregistered", lambda: peer.write([(own, stale.key, 0)])),
            (ValueError, "no right to read", lambda: peer.read([(own, key, 0)])),
            (ValueError, "token", lambda: client.connect(server.address, "wrong", TIMEOUT)),
        ]:
            with pytest.raises(error, match=words):
                call()
        assert (served.sum(), own.sum()) == (0, 4)
        peer.write([(own, key, 0)])
        assert_array_equal(served, own)


@on_ranks(1)
def test_a_refused_array_is_not_kept(_rank):
    with hixl.Endpoint(ADDRESS) as endpoint:
        array = np.zeros(4)
        kept = weakref.ref(array)
        with pytest.raises(ValueError, match="null byte"):
            endpoint.register(array, "\0")
        del array
        gc.collect()
        assert kept() is None


@on_ranks(1)
def test_what_is_closed_says_so(_rank):
    with connected() as (server, client, peer), ThreadPoolExecutor() as threads:
        assert peer.connected
        peer.close()
        assert not peer.connected
        with pytest.raises(hccl.Error, match="Peer cannot be used"):
            peer.notify(b"")
        waiter = threads.submit(server.take_notification)
        with pytest.raises(TimeoutError):
            client.take_notification(0.2)
        server.close()
        with pytest.raises(hccl.Error):
            waiter.result(TIMEOUT)
        with pytest.raises(hccl.Error, match="endpoint cannot be used"):
            server.register(np.ones(1))


@on_ranks(1)
def test_a_transfer_outlasts_its_timeout_and_its_handle_but_not_its_peer(_rank):
    os.environ["HCCL_TRANSPORTS"] = "tcp"  # so that it needs the server to run
    with Server() as server, hixl.Endpoint(ADDRESS) as client:
        peer = client.connect(*server.contact, TIMEOUT)
        key, remote, own = peer.lookup("data").key, peer.lookup_kv_cache("kv"), np.zeros((2, 8), int)
        client.register(own)
        server.stop()
        with pytest.raises(TimeoutError, match="no decoder"):
            hixl.assign([remote], [1], 0.1)
        peer.read([(own[0], key, 0)], async_op=True)
        second = peer.read([(own[1], key, 0)], async_op=True)
        with pytest.raises(TimeoutError):
            second.wait(0.2)
        assert not second.done()
        server.resume()
        second.wait()
        assert_array_equal(own, [range(8)] * 2)

        server.stop()
        third = peer.read([(own[0], key, 0)], async_op=True)
        server.kill()
        for _ in range(2):
            with pytest.raises(hccl.Error):
                third.wait()
        assert third.done()
        assert not peer.connected
        assert not peer.closed


@on_ranks(1)
def test_ctrl_c_ends_every_wait(_rank):
    os.environ["HCCL_TRANSPORTS"] = "tcp"
    with Server() as server, hixl.Endpoint(ADDRESS) as client, refusing_address() as nowhere:
        peer = client.connect(*server.contact, TIMEOUT)
        key, remote, own = peer.lookup("data").key, peer.lookup_kv_cache("kv"), np.zeros((2, 8), int)
        registration = client.register(own[0])
        client.register(own[1])
        cache = client.register_kv_cache("kv", remote.layout, np.zeros((2, 8), np.uint8))
        server.stop()
        transfer = peer.read([(own[0], key, 0)], async_op=True)
        cache.pull(1, [0], 8, [(remote, [0])], async_op=True)
        for wait in [
            transfer.wait,
            client.take_notification,
            registration.close,
            lambda: client.connect(nowhere, "token"),
            lambda: peer.lookup("data"),
            lambda: peer.lookup_kv_cache("kv"),
            lambda: cache.wait_layer(1, 0),
            lambda: cache.release(1),
            lambda: hixl.assign([remote], [1]),
            lambda: peer.read([(own[1], key, 0)]),
        ]:
            assert peer.connected
            press_ctrl_c_soon()  # from a thread, which needs the GIL for it
            with pytest.raises(KeyboardInterrupt):
                wait()
        assert peer.closed  # by the blocking read, which left no handle
        with pytest.raises(hccl.Error):
            transfer.wait()


def test_a_program_may_fork_and_exit_with_endpoints_open():
    program = f"""
import os, sys, threading
from hccl import hixl
server, client = hixl.Endpoint({ADDRESS!r}), hixl.Endpoint({ADDRESS!r})
peer, data = client.connect(server.address, server.token), bytearray(1 << 24)
client.register(data)
key = server.register(bytearray(data), writable=True).key
if os.fork() == 0:
    sys.exit()
assert os.wait()[1] == 0
peer.write([(data, key, 0)])
for endpoint in [server, client] * 8:
    threading.Thread(target=endpoint.take_notification, daemon=True).start()
peer.write([(data, key, 0)], async_op=True)
print("leaving")
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stdout) == (0, "leaving\n"), result.stderr
    assert "Traceback" not in result.stderr
