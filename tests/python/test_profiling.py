"""Counters and traces on arrays."""

import hccl
import numpy as np
import pytest
from ranks import on_ranks
from traces import names_in


@on_ranks(2)
def test_counters_cover_collectives_and_transfers(rank):
    world = hccl.init()
    before, link_before = hccl.get_counters(), hccl.get_counters(1 - rank)
    hccl.all_gather(np.ones(100), np.empty(200))
    hccl.send(np.ones(50), 1) if rank == 0 else hccl.recv(np.empty(50), 0)
    spent, link = hccl.get_counters() - before, hccl.get_counters(1 - rank) - link_before
    assert (spent.calls, spent.packed_calls, spent.bytes, spent.errors) == (2, 0, 2000, 0)
    for counters in spent, link:
        assert (counters.bytes_sent, counters.bytes_received) == [(1200, 800), (800, 1200)][rank]

    samples = [line for line in hccl.get_metrics_text().splitlines() if line.startswith("hccl_comm_calls_total{")]
    assert sum(float(line.split()[-1]) for line in samples) == hccl.get_counters().calls

    for peer in -1, 2:
        with pytest.raises(ValueError, match="peer"):
            hccl.get_counters(peer)
    world.close()
    with pytest.raises(hccl.Error, match="closed"):
        hccl.get_counters()


@on_ranks(2)
def test_a_trace_has_the_calls_and_steps_of_its_block(rank, tmp_path):
    hccl.init()
    values = np.ones(4)
    hccl.barrier()
    with hccl.profile(tmp_path / "trace-%r.json") as profiler:
        hccl.all_reduce(values)
        hccl.mark_step()
        profiler.stop()
        hccl.barrier()
        hccl.mark_step()
        profiler.start()
        hccl.send(values, 1) if rank == 0 else hccl.recv(values, 0)
        hccl.mark_step()
    hccl.barrier()
    trace = tmp_path / f"trace-{rank}.json"
    assert sorted(names_in(trace, "call")) == ["AllReduce", ["Send", "Recv"][rank]]
    assert names_in(trace, "step") == ["step"] * 2

    with pytest.raises(RuntimeError, match="closed its file"):
        profiler.start()
    with pytest.raises((hccl.Error, ValueError), match="absent"), hccl.profile(tmp_path / "absent" / "trace.json"):
        pass
