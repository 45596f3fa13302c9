"""Algorithms that are written in Python."""

import array
import os
import subprocess
from pathlib import Path

import hccl
import pytest
from hccl import hcomm
from hccl.hcomm import Buffer, Collective, Level, LinkKind
from ranks import on_ranks


def chain(s):
    """Sums along the ranks in the graph's order, and the last one hands the result to all."""
    order = s.graph.group().ranks
    place = order.index(s.rank)
    s.cut(2)
    if place == 0:
        s.send(order[1], Buffer.INPUT, range(2))
    elif s.rank != order[-1]:
        s.reduce(order[place - 1], Buffer.INPUT, Buffer.SCRATCH, range(2))
        s.send(order[place + 1], Buffer.SCRATCH, range(2))
    else:
        s.step(range(2), sources=[order[-2]], read=Buffer.INPUT, write=Buffer.OUTPUT, to=order[:-1])
        return
    s.synchronize()
    s.receive(order[-1], Buffer.OUTPUT, range(2))


def trace_of_a_checked_sum(rank, folder):
    comm = hccl.init()
    values = array.array("q", range(rank, rank + 100_000))
    with comm.profile(folder / f"{rank}.json"):
        comm.all_reduce(values, async_op=True).wait()
    size = comm.world_size
    assert values == array.array("q", (size * index + sum(range(size)) for index in range(100_000)))
    return (folder / f"{rank}.json").read_text()


@pytest.mark.parametrize("transport", ["shm", "tcp"])
@on_ranks(3)
def test_an_algorithm_runs_and_is_traced(rank, transport, tmp_path):
    os.environ.update(HCCL_ALGO="chain", HCCL_TRANSPORTS=transport)
    hcomm.register("chain", Collective.ALL_REDUCE, chain, only_if_named=True)
    assert '"algorithm":"chain"' in trace_of_a_checked_sum(rank, tmp_path)


@on_ranks(2)
def test_one_that_declines_is_passed_over(rank, tmp_path):
    os.environ["HCCL_ALGO"] = "shy"
    hcomm.register("shy", Collective.ALL_REDUCE, lambda s: s.decline("too few"))
    assert '"algorithm":"shy"' not in trace_of_a_checked_sum(rank, tmp_path)


def overwrite(s):
    s.copy(Buffer.INPUT, Buffer.OUTPUT, [0])


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (overwrite, "rank 0 step 0 finishes a sum that lacks rank 1, in piece 0"),
        (lambda s: 1 / s.rank, "rank 0 step 0 could not be written: ZeroDivisionError"),
    ],
)
@on_ranks(2)
def test_a_wrong_one_is_refused(rank, write, words):
    hcomm.register("wrong", Collective.ALL_REDUCE, write)
    with pytest.raises(hccl.Error, match=words):
        hccl.init()


@on_ranks(2)
def test_a_schedule_and_its_graph_end_with_the_call(rank):
    kept = []
    hcomm.register("hoarder", Collective.ALL_REDUCE, lambda s: (kept.append(s), chain(s)))
    hccl.init()
    for use in kept[0].synchronize, kept[0].graph.group:
        with pytest.raises(hccl.Error, match="end when the algorithm returns"):
            use()


@on_ranks(3)
def test_the_graph_shows_hosts_and_links(rank):
    os.environ["HCCL_HOSTID"] = "aba"[rank]
    hccl.init()
    graph = hcomm.get_graph()
    host = graph.group_around(2, Level.HOST)
    assert (host.name, host.ranks, host.level) == ("a", (0, 2), Level.HOST)
    assert graph.group().parent is None and host.id in graph.group(host.parent).parts
    assert graph.link(0, 2).kind == LinkKind.SHM
    assert graph.link(0, 1).kind == LinkKind.TCP and graph.link(0, 1).bytes_per_second > 0
    with pytest.raises(ValueError, match="there is no rank 3"):
        graph.link(0, 3)


@on_ranks(1)
def test_bad_registrations_are_refused(rank):
    hcomm.register("chain", Collective.ALL_REDUCE, chain)
    for name, words in ("chain", "already registered"), ("ring", "its own use"), ("a\0b", "null"):
        with pytest.raises(ValueError, match=words):
            hcomm.register(name, Collective.ALL_REDUCE, chain)
    with pytest.raises(TypeError, match="takes a Schedule"):
        hcomm.register("none", Collective.ALL_REDUCE, None)
    hcomm.unregister("chain")
    with pytest.raises(ValueError, match="no algorithm named"):
        hcomm.unregister("chain")


@on_ranks(2)
def test_a_plugin_builds_against_the_wheel(rank, tmp_path):
    plugin = tmp_path / f"swing{rank}.so"
    source = Path(__file__).parents[2] / "examples/swing/swing.c"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{hcomm.get_include()}", source, "-o", plugin], check=True)
    os.environ.update(HCCL_PLUGINS=str(plugin), HCCL_ALGO="swing")
    assert '"algorithm":"swing"' in trace_of_a_checked_sum(rank, tmp_path)
