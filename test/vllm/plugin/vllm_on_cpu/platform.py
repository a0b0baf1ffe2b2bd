"""Tells vLLM which worker to use, and what that worker can do."""

from __future__ import annotations

from typing import TYPE_CHECKING

import psutil
from vllm.platforms.interface import Platform, PlatformEnum

if TYPE_CHECKING:
    from vllm import PoolingParams, SamplingParams
    from vllm.config import VllmConfig
    from vllm.inputs import EngineInput


class TorchPlatform(Platform):
    """Plain PyTorch: vLLM's own CPU platform needs kernels that its wheel lacks."""

    _enum = PlatformEnum.OOT
    device_name = "cpu"
    device_type = "cpu"

    def is_sleep_mode_available(self) -> bool:
        return True

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return cls.device_name

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return psutil.virtual_memory().total

    @classmethod
    def import_kernels(cls) -> None:
        """Load none: the wheel's kernels are all for CUDA."""

    @classmethod
    def check_and_update_config(cls, vllm_config: VllmConfig) -> None:
        if vllm_config.parallel_config.local_world_size > 1:
            raise ValueError("vllm-on-cpu runs only one worker on a node")
        vllm_config.parallel_config.worker_cls = "vllm_on_cpu.worker.TorchWorker"
        # The worker computes on the scheduler's thread, so nothing could overlap.
        vllm_config.scheduler_config.async_scheduling = False

    @classmethod
    def validate_request(
        cls, processed_inputs: EngineInput, params: SamplingParams | PoolingParams
    ) -> None:
        # vLLM's modules can be imported only once it has its platform.
        from vllm_on_cpu.sampling import refuse_unsupported

        refuse_unsupported(params)
