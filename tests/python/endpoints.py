"""Endpoints for tests, all on loopback."""

import contextlib
import multiprocessing
import os
import signal
import socket

import numpy as np
from hccl import hixl
from ranks import TIMEOUT

ADDRESS = "127.0.0.1:0"
BYTE_LAYOUT = hixl.KvLayout(layers=1, heads=1, head_size=1, dtype="uint8", blocks=1, block_tokens=8)


@contextlib.contextmanager
def connected():
    """Gives a server, a client, and the client's peer."""
    with hixl.Endpoint(ADDRESS) as server, hixl.Endpoint(ADDRESS) as client:
        yield server, client, client.connect(server.address, server.token, TIMEOUT)


@contextlib.contextmanager
def refusing_address():
    """Its port is taken, so nothing else can listen there."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


class Server:
    """Another process, which offers the registration "data" and the cache "kv"."""

    def __init__(self):
        context = multiprocessing.get_context("fork")
        receiving, sending = context.Pipe(duplex=False)
        self._process = context.Process(target=self._serve, args=(sending,))
        self._process.start()
        sending.close()
        self.contact = receiving.recv()

    @staticmethod
    def _serve(parent):
        endpoint = hixl.Endpoint(ADDRESS)
        endpoint.register(np.arange(8), "data", readable=True, writable=True)
        endpoint.register_kv_cache("kv", BYTE_LAYOUT, np.ones((2, 8), np.uint8), readable=True, writable=True)
        parent.send((endpoint.address, endpoint.token))
        endpoint.take_notification(TIMEOUT)

    def stop(self):
        os.kill(self._process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)

    def resume(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.join()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.kill()
