"""Takes the place of vLLM's GPU worker. The executor calls its methods by name."""

import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.initialization import no_init_weights
from vllm import SamplingParams
from vllm.logger import init_logger
from vllm.lora.request import LoRARequest
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.utils.mem_utils import format_gib
from vllm.v1.core.sched.output import GrammarOutput, SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheLayerConfig
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from vllm_on_cpu import nodes, simulated_gpu
from vllm_on_cpu.adapters import Adapter
from vllm_on_cpu.linear import multiply_prompts_in_float32
from vllm_on_cpu.sampling import Sample, logprobs_of
from vllm_on_cpu.sequence import Sequence
from vllm_on_cpu.weights import Weights

# Only loggers under "vllm" get vLLM's handler and format.
logger = init_logger(f"vllm.{__name__}")

DEFAULT_KV_CACHE_BYTES = 512 << 20


class TorchWorker(WorkerBase):
    """Runs the transformers implementation of the model, one request at a time.

    Across nodes, each worker runs the whole model. vLLM takes the last one's answer.
    """

    _model: PreTrainedModel
    _weights: Weights

    # Starting

    def init_device(self) -> None:
        self._sequences: dict[str, Sequence] = {}
        self._adapters: dict[int, Adapter] = {}
        self._kv_cache_awake = True
        self._output: ModelRunnerOutput | None = None
        if (config := self.parallel_config).nnodes > 1:
            nodes.join(config, self.rank, self.local_rank, self.distributed_init_method)

    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        started = time.perf_counter()
        config = self.model_config
        assert isinstance(config.dtype, torch.dtype)
        with no_init_weights():
            model = AutoModelForCausalLM.from_config(
                config.hf_config, dtype=config.dtype
            )
        model.tie_weights()
        multiply_prompts_in_float32(model)
        self._model = model.eval()
        self._weights = Weights(model, config.dtype)
        self.reload_weights()
        self._book_memory()
        logger.info(
            "Model loading took %s GiB memory and %.6f seconds",
            format_gib(self._device_bytes()),
            time.perf_counter() - started,
        )

    def get_model(self) -> torch.nn.Module:
        return self._model

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("embed",) if self._pools else ("generate",)

    @property
    def _pools(self) -> bool:
        return self.model_config.runner_type == "pooling"

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def get_kv_cache_layer_configs(self) -> dict[str, KVCacheLayerConfig]:
        config = self.model_config
        spec = AttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=config.get_num_kv_heads(self.parallel_config),
            head_size=config.get_head_size(),
            dtype=self._model.dtype,
        )
        layer = FullAttentionManager.layer_config(spec)
        count = config.get_num_layers(self.parallel_config)
        return {f"layers.{index}": layer for index in range(count)}

    def determine_available_memory(self) -> int:
        return self.cache_config.kv_cache_memory_bytes or DEFAULT_KV_CACHE_BYTES

    def initialize_from_config(self, kv_cache_config: KVCacheConfig) -> None:
        """Allocate nothing: each sequence grows its own cache."""

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(language_model=0, encoder=0)

    # Serving

    @torch.inference_mode()
    def execute_model(self, scheduler_output: SchedulerOutput) -> ModelRunnerOutput:
        self._output = None
        computed = self._update_sequences(scheduler_output)
        scheduled = scheduler_output.num_scheduled_tokens
        if scheduled and not (self._weights.resident and self._kv_cache_awake):
            raise RuntimeError("the model was asked to run while asleep")

        ends = {request: computed[request] + n for request, n in scheduled.items()}
        self._output = self._embed(ends) if self._pools else self._generate(ends)
        return self._output

    def _embed(self, ends: dict[str, int]) -> ModelRunnerOutput:
        return ModelRunnerOutput(
            req_ids=list(ends),
            pooler_output=[
                self._sequences[request].embed(self._model, end)
                for request, end in ends.items()
            ],
        )

    def _generate(self, ends: dict[str, int]) -> ModelRunnerOutput:
        samples: dict[str, Sample] = {}
        for request, end in ends.items():
            if sample := self._sequences[request].advance(self._model, end):
                samples[request] = sample
        self._book_memory()

        # Rows of logprobs are found by position, so requests that have one go first.
        prefilling = [request for request in ends if request not in samples]
        return ModelRunnerOutput(
            req_ids=[*samples, *prefilling],
            sampled_token_ids=[[sample.token] for sample in samples.values()]
            + [[] for _ in prefilling],
            logprobs=logprobs_of(list(samples.values())),
        )

    def sample_tokens(self, grammar_output: GrammarOutput | None) -> ModelRunnerOutput:
        """Repeat the step's output, since a pipeline reads it only from here."""
        if self._output is None:
            raise RuntimeError("the step before this one failed")
        return self._output

    def _update_sequences(self, step: SchedulerOutput) -> dict[str, int]:
        """Follow the scheduler; return how many tokens it counts as computed."""
        # A preempted request comes back as a new one.
        for request in step.finished_req_ids | (step.preempted_req_ids or set()):
            self._sequences.pop(request, None)
        old = step.scheduled_cached_reqs
        computed = dict(zip(old.req_ids, old.num_computed_tokens, strict=True))
        for new in step.scheduled_new_reqs:
            lora = new.lora_request
            adapter = self._adapters[lora.lora_int_id] if lora else None
            # A pooling request has no sampling parameters, and is never sampled.
            params = new.sampling_params or SamplingParams()
            sequence = Sequence(new.prefill_token_ids, params, adapter)
            self._sequences[new.req_id] = sequence
            computed[new.req_id] = new.num_computed_tokens
        return computed

    @torch.inference_mode()
    def probe_forward(self) -> str | None:
        """Run one token for /health_generate, and return the error if any."""
        try:
            self._model(torch.tensor([[0]]), use_cache=False)
        except RuntimeError as error:
            return str(error)
        return None

    def reset_encoder_cache(self) -> None:
        """Do nothing: a text model has no encoder."""

    # Adapters

    def add_lora(self, lora_request: LoRARequest) -> bool:
        assert self.lora_config is not None, "LoRA is not enabled"
        if lora_request.lora_int_id not in self._adapters:
            adapter = Adapter(lora_request, self.lora_config)
            self._adapters[lora_request.lora_int_id] = adapter
        return True

    def remove_lora(self, lora_id: int) -> bool:
        return self._adapters.pop(lora_id, None) is not None

    # Sleeping

    def sleep(self, level: int = 1) -> None:
        awake_bytes = self._device_bytes()
        self._weights.release(keep_host_copy=level == 1)
        self._kv_cache_awake = False
        for sequence in self._sequences.values():
            sequence.drop_cache()
        self._book_memory()
        logger.info(
            "Sleep mode freed %s GiB memory, %s GiB memory is still in use.",
            format_gib(awake_bytes - self._device_bytes()),
            format_gib(self._device_bytes()),
        )

    def wake_up(self, tags: list[str] | None = None) -> None:
        if tags is None or "weights" in tags:
            self._weights.allocate()
        if tags is None or "kv_cache" in tags:
            self._kv_cache_awake = True
        self._book_memory()

    def reload_weights(self) -> None:
        # vLLM's loader finds the files, and downloads those that the cache lacks.
        config = self.model_config
        _, files, _, _ = DefaultModelLoader(self.load_config)._prepare_weights(
            config.model, None, config.revision, True, None
        )
        self._weights.load(map(Path, files))

    def _device_bytes(self) -> int:
        buffers = sum(buffer.nbytes for buffer in self._model.buffers())
        caches = sum(sequence.cache_bytes for sequence in self._sequences.values())
        return self._weights.device_bytes + buffers + caches

    def _book_memory(self) -> None:
        simulated_gpu.book(self._device_bytes())
