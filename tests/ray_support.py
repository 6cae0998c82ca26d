"""A real Ray cluster of two nodes on loopback. Import `two_nodes` into a test module to use it."""

import os
import secrets
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from abstain.integrations.ray_cluster import start_node

STORE_BYTES = 200_000_000

# Ray would otherwise write a token into the home folder.
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(16))


@dataclass
class Cluster:
    address: str
    node_pids: list[int]

    def processes(self):
        """Every process of both nodes."""
        import psutil  # Ray brings its own.

        nodes = [psutil.Process(pid) for pid in self.node_pids]
        return [process for node in nodes for process in (node, *node.children(recursive=True))]


@pytest.fixture(scope="module")
def two_nodes():
    """One CPU each, and a working folder of its own. Join it with `connected(two_nodes.address)`."""
    pytest.importorskip("ray")
    with ExitStack() as stack:
        head = stack.enter_context(start_node(cpus=1, gpus=0, store_bytes=STORE_BYTES))
        other = stack.enter_context(start_node(head.address, cpus=1, gpus=0, store_bytes=STORE_BYTES))
        yield Cluster(head.address, [head.pid, other.pid])
