"""The `with` blocks that hold a thread's calls back, so that they can be fused."""

from collections.abc import Iterator
from contextlib import contextmanager

from hccl._arrays import Block, Graph


@contextmanager
def _collecting() -> Iterator[Block]:
    block = Block()
    block.enter()
    try:
        yield block
    finally:
        block.leave()


@contextmanager
def group(*, critical: bool = False) -> Iterator[None]:
    """This thread's calls start together when the block ends, or not at all if it raises.

    The end waits for them, unless all have `async_op=True`. Collectives fuse if all ranks group them alike. A
    critical group goes ahead of the work of this process's other communicators.
    """
    with _collecting() as block:
        yield
    block.run_as_group(bool(critical))


@contextmanager
def record_graph() -> Iterator[Graph]:
    """This thread's calls are recorded, and not run. The block's end is a collective; then the graph can replay."""
    graph = Graph()
    with _collecting() as block:
        yield graph
    graph._compile(block)
