"""One-sided and KV-cache transfer between processes that start and stop on their own. It needs no communicator."""

from hccl.hixl._endpoint import Endpoint, Notification, Registration
from hccl.hixl._kv_cache import KvCache, KvRemote, assign
from hccl.hixl._kv_layout import KvLayout
from hccl.hixl._peer import Peer, Region
from hccl.hixl._transfer import Transfer

__all__ = [
    "Endpoint",
    "KvCache",
    "KvLayout",
    "KvRemote",
    "Notification",
    "Peer",
    "Region",
    "Registration",
    "Transfer",
    "assign",
]
