"""hccl.torch, and how the backend fuses calls and shows them to profilers."""

import runpy
import types
import weakref
from pathlib import Path

import hccl.torch
import pytest
import torch
import torch.distributed as dist
from hccl.torch._tiled import shrinking_tiles
from ranks import on_group
from torch.testing import assert_close
from traces import names_in

pytestmark = pytest.mark.usefixtures("backend")

EXAMPLE = Path(__file__).parents[2] / "examples" / "tensor_parallel.py"
# What each gives a rank, from the inputs and the weights of all three.
REFERENCES = {
    hccl.torch.matmul_all_reduce: lambda inputs, weights, _rank: sum(map(torch.matmul, inputs, weights)),
    hccl.torch.matmul_reduce_scatter: lambda inputs, weights, rank: sum(map(torch.matmul, inputs, weights)).chunk(3)[
        rank
    ],
    hccl.torch.all_gather_matmul: lambda inputs, weights, rank: torch.cat(inputs) @ weights[rank],
}


def test_default_tiles_shrink_but_stay_worth_a_call():
    assert shrinking_tiles(2048) == [1024, 512, 256, 128, 128]
    assert shrinking_tiles(8192) == [4096, 2048, 1024, 512, 512]
    assert shrinking_tiles(515) == [258, 129, 128]
    assert [shrinking_tiles(rows) for rows in (255, 0)] == [[255], [0]]


def check_matmul(matmul, rank, shape, tiles=None, needs_grad=(True, True)):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=needs_grad[0]) for _ in range(3)]
    weights = [torch.randn(4, shape[-1], dtype=torch.float64).T.requires_grad_(needs_grad[1]) for _ in range(3)]
    expected = [REFERENCES[matmul](inputs, weights, other) for other in range(3)]
    # After an AllReduce the ranks share one loss. Otherwise each has a part of it.
    loss = sum(part.square().sum() for part in expected[: 1 if matmul is hccl.torch.matmul_all_reduce else 3])
    leaves = [tensor for tensor in (inputs[rank], weights[rank]) if tensor.requires_grad]

    output = matmul(inputs[rank], weights[rank], tiles=tiles)
    assert_close(output, expected[rank])
    assert_close(torch.autograd.grad(output.mul_(1).square().sum(), leaves), torch.autograd.grad(loss, leaves))


@on_group(3)
def test_matmuls_and_their_gradients_match_one_process(rank):
    for matmul in REFERENCES:
        check_matmul(matmul, rank, (900, 5))
        check_matmul(matmul, rank, (0, 5))
        check_matmul(matmul, rank, (6, 2, 5), needs_grad=(False, True))
        check_matmul(matmul, rank, (6, 2, 5), needs_grad=(True, False))
        before = hccl.torch.get_communicator().call_count
        check_matmul(matmul, rank, (18, 5), [3, 0, 2, 1 if matmul is hccl.torch.matmul_reduce_scatter else 13])
        assert hccl.torch.get_communicator().call_count - before == (4 if matmul is hccl.torch.matmul_all_reduce else 8)

    ones = torch.ones(3, 3)
    with torch.autocast("cpu"):
        assert_close(hccl.torch.matmul_all_reduce(ones.bfloat16(), ones), torch.full((3, 3), 9).bfloat16())
    for call, words in {
        lambda: hccl.torch.matmul_all_reduce(ones, ones[:2]): r"they are \(3, 3\) and \(2, 3\)",
        lambda: hccl.torch.matmul_all_reduce(ones, ones.double()): "one floating-point type",
        lambda: hccl.torch.all_gather_matmul(ones.to("meta"), ones): "dense CPU tensors",
        lambda: hccl.torch.all_gather_matmul(ones, ones, tiles=[4, -1]): "add up to 3",
        lambda: hccl.torch.matmul_reduce_scatter(ones[:2], ones): "cannot share evenly",
        lambda: hccl.torch.matmul_all_reduce(ones, ones, dist.new_group(backend="gloo")): "hccl, not gloo",
    }.items():
        with pytest.raises(ValueError, match=words):
            call()

    for replicates in False, True:
        runpy.run_path(str(EXAMPLE))["check_against_one_process"](768, 12, replicates=replicates)


@on_group(3)
def test_a_group_leads_to_the_arrays_api(rank):
    nccl_options = types.SimpleNamespace(is_high_priority_stream=True)
    assert hccl.torch.get_communicator(dist.new_group(pg_options=nccl_options)).priority == "high"
    assert hccl.torch.get_communicator().priority == "normal"
    with pytest.raises(ValueError, match="use low, normal or high"):
        dist.new_group(pg_options=hccl.torch.Options("urgent"))

    pair = dist.new_group([1, 2], pg_options=hccl.torch.Options(priority="low"))
    if rank == 0:
        with pytest.raises(ValueError, match="that this rank is in"):
            hccl.torch.get_communicator(pair)
        return
    comm = hccl.torch.get_communicator(pair)
    assert comm is hccl.torch.get_communicator(pair)
    assert (comm.rank, comm.world_size, comm.priority) == (rank - 1, 2, "low")

    weight = torch.nn.Parameter(torch.ones(2))
    weight.grad = torch.full((2,), float(rank))
    with hccl.record_graph() as sgd_step:
        comm.all_reduce_add(weight.grad, weight.detach(), "avg", alpha=-2, out=weight.detach())
        dist.all_reduce(weight.grad, group=pair)  # not recorded
    assert (weight.tolist(), weight.grad.tolist()) == ([1, 1], [3, 3])
    sgd_step.replay()
    assert weight.tolist() == [-5, -5]

    alive = weakref.ref(comm)
    dist.destroy_process_group(pair)
    del comm, pair
    assert alive() is None


@on_group(2)
def test_coalesced_calls_fuse_however_each_rank_runs_them(rank, tmp_path):
    with hccl.torch.profile(tmp_path / "trace-%r.json"):
        dist.barrier()
        hccl.torch.matmul_all_reduce(torch.ones(1, 1), torch.ones(1, 1))  # makes the Communicator meanwhile
        hccl.torch.mark_step()
    trace = tmp_path / f"trace-{rank}.json"
    assert sorted(names_in(trace, "call")) == ["AllReduce", "Barrier", "Broadcast"]
    assert names_in(trace, "step") == ["step"]

    # Rank 0 runs them on its own thread and in place, and rank 1 on the library's and through copies.
    for count in 1, 20:
        tensors = [torch.full((4, 1 + rank), float(index + rank))[:, 0] for index in range(count)]
        before = hccl.torch.get_counters()
        with dist._coalescing_manager(async_ops=rank == 1) as manager:
            for tensor in tensors:
                dist.all_reduce(tensor)
        manager.wait()
        assert [tensor.tolist() for tensor in tensors] == [[2 * index + 1] * 4 for index in range(count)]
        spent = hccl.torch.get_counters() - before
        assert (spent.calls, spent.packed_calls) == (count, count if count > 1 else 0)


@on_group(2)
def test_the_profiler_of_pytorch_lists_each_call_until_it_has_ended(rank):
    one, two, peer = torch.ones(1), torch.ones(2), 1 - rank
    pieces = list(torch.ones(2, 1))
    calls = {
        "all_reduce": lambda **how: dist.all_reduce(one, **how),
        "reduce": lambda **how: dist.reduce(one, 0, **how),
        "broadcast": lambda **how: dist.broadcast(one, 0, **how),
        "all_gather": lambda **how: dist.all_gather(pieces, one, **how),
        "reduce_scatter": lambda **how: dist.reduce_scatter(one, pieces, **how),
        "all_to_all": lambda **how: dist.all_to_all_single(torch.empty(2), two, **how),
        "gather": lambda **how: dist.gather(one, pieces if rank == 0 else None, 0, **how),
        "scatter": lambda **how: dist.scatter(one, pieces if rank == 0 else None, 0, **how),
        "barrier": dist.barrier,
    }
    with torch.profiler.profile() as profile:
        for call in calls.values():
            call()
            call(async_op=True).wait()
    listed = [event.name for event in profile.events() if event.name.startswith("hccl:")]
    assert sorted(listed) == sorted(f"hccl:{name}" for name in [*calls] * 2)

    # Rank 1 joins only after rank 0's first mark, and the barrier ends only after the collective has.
    for keeps_handle in True, False:
        with torch.profiler.profile() as profile:
            if rank == 1:
                dist.recv(torch.empty(1), peer)
            handles = [dist.all_reduce(one, async_op=True)][:keeps_handle]
            if rank == 0:
                with torch.profiler.record_function("before the peer"):
                    pass
                dist.send(two[:1], peer)
            dist.barrier()
            dist.barrier()
            with torch.profiler.record_function("before the wait"):
                for handle in handles:
                    handle.wait()
        times = {event.name: event.time_range for event in profile.events()}
        assert times["hccl:all_reduce"].end <= times["before the wait"].start
        assert rank == 1 or times["before the peer"].end <= times["hccl:all_reduce"].end

    # A call may outlast its profiler, and end under the next.
    for _ in range(5):
        with torch.profiler.profile():
            receive = dist.irecv(torch.empty(1), peer)
        with torch.profiler.profile() as profile:
            dist.barrier()
            dist.send(one, peer)
            receive.wait()
        listed = [event.name for event in profile.events() if event.name.startswith("hccl:")]
        assert listed == ["hccl:barrier", "hccl:send"]
