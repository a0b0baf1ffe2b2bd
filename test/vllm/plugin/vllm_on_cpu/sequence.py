"""One request's progress through the model."""

from contextlib import nullcontext

import torch
from transformers import DynamicCache, PreTrainedModel
from vllm import SamplingParams

from vllm_on_cpu.adapters import Adapter
from vllm_on_cpu.sampling import Sample, Sampler


class Sequence:
    """A request's tokens, with a KV cache of its own.

    The scheduler's blocks are only its bookkeeping. Tokens that it believes to
    be cached, as after a prefix cache hit, are computed again.
    """

    def __init__(
        self, tokens: list[int], params: SamplingParams, adapter: Adapter | None
    ) -> None:
        self._adapter = adapter
        self._tokens = list(tokens)
        self._sampler = Sampler(params)
        self._cache = DynamicCache()

    @property
    def cache_bytes(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values, *_ in self._cache)

    def drop_cache(self) -> None:
        self._cache = DynamicCache()

    def advance(self, model: PreTrainedModel, end: int) -> Sample | None:
        """Compute up to position end, and sample if no known token is left."""
        pending = self._tokens[self._cache.get_seq_length() : end]
        with self._adapter.applied(model) if self._adapter else nullcontext():
            output = model(
                torch.tensor([pending]), past_key_values=self._cache, logits_to_keep=1
            )
        if end < len(self._tokens):
            return None
        sample = self._sampler.sample(output.logits[0, -1])
        self._tokens.append(sample.token)
        return sample

    def embed(self, model: PreTrainedModel, end: int) -> torch.Tensor | None:
        """Return the last token's hidden state at length 1, once end reaches it."""
        if end < len(self._tokens):
            return None
        with self._adapter.applied(model) if self._adapter else nullcontext():
            output = model.base_model(torch.tensor([self._tokens]), use_cache=False)
        return torch.nn.functional.normalize(
            output.last_hidden_state[0, -1].float(), dim=0
        )
