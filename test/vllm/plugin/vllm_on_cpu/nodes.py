"""Joins the workers of an engine that spans several nodes."""

import socket

from torch.distributed import TCPStore  # type: ignore[attr-defined]
from vllm.config import ParallelConfig
from vllm.distributed import (
    ensure_model_parallel_initialized,
    init_distributed_environment,
)


def join(config: ParallelConfig, rank: int, local_rank: int, init_method: str) -> None:
    """Make the groups that vLLM's executor needs for its queues, over Gloo."""
    store = _open_store(config) if config.node_rank == 0 else None
    init_distributed_environment(
        config.world_size, rank, init_method, local_rank, backend="gloo"
    )
    ensure_model_parallel_initialized(
        config.tensor_parallel_size, config.pipeline_parallel_size
    )
    del store


def _open_store(config: ParallelConfig) -> TCPStore:
    """Open the nodes' meeting point on the leader's own address.

    PyTorch would listen on every interface. It shares a store that has the port.
    """
    listener = socket.create_server((config.master_addr, config.master_port))
    return TCPStore(
        config.master_addr,
        config.master_port,
        is_master=True,
        multi_tenant=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )
