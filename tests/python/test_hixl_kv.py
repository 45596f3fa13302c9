"""hccl.hixl: KV caches."""

import dataclasses
import gc
import weakref

import hccl
import numpy as np
import pytest
from endpoints import connected
from hccl import hixl
from numpy.testing import assert_array_equal
from ranks import TIMEOUT, on_ranks

# As [layer][keys, values][batch][head][token][head_size].
CONTIGUOUS = hixl.KvLayout(
    layers=3, heads=4, head_size=5, dtype="float32", blocks=2, block_tokens=11, order="head_major"
)
# As [layer][keys, values][block][token][head][head_size], with half of the heads.
PAGED = hixl.KvLayout(layers=3, heads=2, head_size=5, dtype="float32", blocks=6, block_tokens=4)


def memory_for(layout):
    block = (
        (layout.block_tokens, layout.heads) if layout.order == "token_major" else (layout.heads, layout.block_tokens)
    )
    return np.zeros((layout.layers, 2, layout.blocks, *block, layout.head_size), layout.dtype)


def register(endpoint, name, layout, memory, **rights):
    return endpoint.register_kv_cache(name, layout, [buffer for layer in memory for buffer in layer], **rights)


@on_ranks(1)
def test_a_sequence_is_resharded_into_pages_and_back(_rank):
    with connected() as (server, client, peer):
        whole = memory_for(CONTIGUOUS)
        whole[:, :, 1] = np.random.default_rng(0).random(whole[:, :, 1].shape)
        prefill = register(client, "whole", CONTIGUOUS, whole)
        layouts = [dataclasses.replace(PAGED, first_head=first) for first in (0, 2)]
        halves, pages = [memory_for(layout) for layout in layouts], [[5, 0, 3], np.array([1, 4, 2])]
        caches = [
            register(server, f"half {index}", layouts[index], halves[index], readable=True, writable=True)
            for index in (0, 1)
        ]
        remotes = [peer.lookup_kv_cache(f"half {index}") for index in (0, 1)]
        assert [remote.layout for remote in remotes] == layouts
        places = list(zip(remotes, pages, strict=True))

        prefill.push(7, [1], 11, places, layers=1)
        caches[0].wait_layer(7, 0, 0)
        with pytest.raises(TimeoutError, match="layer 1 of sequence 7"):
            caches[0].wait_layer(7, 1, 0)
        prefill.push(7, [1], 11, places, first_layer=1, async_op=True)
        for cache, half, blocks in zip(caches, halves, pages, strict=True):
            for layer in range(3):
                cache.wait_layer(7, layer, TIMEOUT)
                arrived = half[layer][:, blocks].reshape(2, 12, 2, 5)[:, :11].swapaxes(1, 2)
                assert_array_equal(arrived, whole[layer, :, 1, cache.layout.first_head :][:, :2])

        prefill.pull(8, [0], 8, places, first_token=3)
        assert_array_equal(whole[:, :, 0, :, 3:], whole[:, :, 1, :, 3:])
        assert not whole[:, :, 0, :, :3].any()


@on_ranks(1)
def test_keys_and_values_may_interleave_and_bytes_stand_for_any_type(_rank):
    import torch

    plain = hixl.KvLayout(layers=1, heads=1, head_size=2, dtype="bfloat16", blocks=3, block_tokens=2)
    with connected() as (server, client, peer):
        tensor = torch.arange(24, dtype=torch.bfloat16).view(2, 3, 4)
        interleaved = np.zeros(3 * 2 * 8, np.uint8)
        layout = dataclasses.replace(plain, block_stride=16)
        server.register_kv_cache("kv", layout, [interleaved, interleaved[8:]], writable=True)
        remote = peer.lookup_kv_cache("kv")
        assert remote.layout == layout
        client.register_kv_cache("kv", plain, tensor).push(1, range(3), 6, [(remote, range(3))])
        assert torch.equal(torch.from_numpy(interleaved).view(torch.bfloat16).view(3, 2, 4), tensor.transpose(0, 1))


@on_ranks(1)
def test_sequences_go_to_the_decoder_with_the_least_load(_rank):
    with connected() as (server, client, peer):
        caches = [register(server, name, PAGED, memory_for(PAGED), writable=True) for name in "ab"]
        remotes = [peer.lookup_kv_cache(name) for name in "ab"]
        caches[0].set_load(5)
        assert hixl.assign(remotes, [1, 1]) == [1, 1]
        register(client, "own", PAGED, memory_for(PAGED)).push(1, [0, 1], 8, [(remotes[1], [0, 1])])
        assert hixl.assign(remotes, [1, 1], TIMEOUT) == [0, 0]
        caches[1].release(1)
        assert hixl.assign(remotes, [1]) == [1]


@on_ranks(1)
def test_buffers_are_kept_until_the_cache_is_closed(_rank):
    with connected() as (server, _client, peer):
        memory = memory_for(PAGED)
        kept = weakref.ref(memory)
        with register(server, "kv", PAGED, memory) as cache:
            del memory
            gc.collect()
            assert kept() is not None
        assert kept() is None
        with pytest.raises(hccl.Error, match="KvCache cannot be used"):
            cache.wait_layer(1, 0)
        with pytest.raises(ValueError, match="kv"):
            peer.lookup_kv_cache("kv")


@on_ranks(1)
def test_bad_arguments_move_nothing(_rank):
    with connected() as (server, client, peer):
        served, own = memory_for(PAGED), memory_for(PAGED) + 1
        register(server, "kv", PAGED, served, writable=True)
        cache, remote = register(client, "kv", PAGED, own), peer.lookup_kv_cache("kv")

        def register_as(memory=own, **changes):
            return lambda: register(client, "other", dataclasses.replace(PAGED, **changes), memory)

        for error, words, call in [
            (ValueError, "heads is 0", register_as(heads=0)),
            (ValueError, "layers is 4294967299", register_as(layers=2**32 + 3)),
            (ValueError, "use token_major or head_major", register_as(order="other")),
            (ValueError, "use one of float16", register_as(dtype="float")),
            (TypeError, "dtype must be a name", register_as(dtype=np.float32)),
            (ValueError, "must hold int32", register_as(dtype="int32")),
            (ValueError, "needs 6 buffers, but has 4", register_as(own[:2])),
            (ValueError, "has 960 bytes, but the layout needs 1120", register_as(blocks=7)),
            (ValueError, "has 960 bytes, but the layout needs 800", register_as(blocks=5)),
            (ValueError, "has 960 bytes, but the layout needs 980", register_as(block_stride=164)),
            (ValueError, f"needs {160 * 2**62}", register_as(blocks=2**62)),
            (ValueError, "layers is 0", lambda: cache.push(1, [0], 4, [(remote, [0])], layers=0)),
            (ValueError, "tokens is -1", lambda: cache.push(1, [0], -1, [(remote, [0])])),
            (TypeError, "must be a KvRemote", lambda: cache.push(1, [0], 4, [(cache, [0])])),
            (ValueError, "block", lambda: cache.push(1, [0], 4, [(remote, [6])])),
            (ValueError, "block", lambda: cache.push(1, [0], 5, [(remote, [0, 1])])),
            (ValueError, "right", lambda: cache.pull(2, [0], 4, [(remote, [0])])),
            (ValueError, "length is -1", lambda: hixl.assign([remote], [-1])),
        ]:
            with pytest.raises(error, match=words):
                call()
        assert own.all()
        assert not served.any()
        cache.push(1, range(6), 24, [(remote, range(6))])
        assert served.all()
