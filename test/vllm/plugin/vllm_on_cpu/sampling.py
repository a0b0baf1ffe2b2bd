"""Chooses tokens from logits, and reports their log probabilities."""

from dataclasses import dataclass

import torch
from vllm import PoolingParams, SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.v1.outputs import LogprobsLists

_UNSUPPORTED = (
    "allowed_token_ids",
    "bad_words",
    "frequency_penalty",
    "logit_bias",
    "logprob_token_ids",
    "min_p",
    "min_tokens",
    "presence_penalty",
    "prompt_logprobs",
    "repetition_penalty",
    "structured_outputs",
)


def refuse_unsupported(params: SamplingParams | PoolingParams) -> None:
    """Raise if the request sets a parameter that Sampler would ignore."""
    defaults = SamplingParams()
    for name in _UNSUPPORTED:
        default = getattr(defaults, name)
        if getattr(params, name, default) != default:
            raise VLLMValidationError(f"vllm-on-cpu lacks {name}", parameter=name)


@dataclass(frozen=True)
class Sample:
    token: int
    logprobs: torch.Tensor  # of the whole vocabulary, before temperature
    top_wanted: int | None


class Sampler:
    """Samples the tokens of one request."""

    def __init__(self, params: SamplingParams) -> None:
        self._params = params
        self._generator = torch.Generator()
        if params.seed is None:
            self._generator.seed()
        else:
            self._generator.manual_seed(params.seed)

    def sample(self, logits: torch.Tensor) -> Sample:
        logprobs = logits.float().log_softmax(dim=0)
        greedy = self._params.temperature == 0
        token = int(logprobs.argmax()) if greedy else self._draw(logprobs)
        return Sample(token, logprobs, self._params.logprobs)

    def _draw(self, logprobs: torch.Tensor) -> int:
        params = self._params
        count = params.top_k if 0 < params.top_k < len(logprobs) else len(logprobs)
        best, tokens = logprobs.topk(count)
        probs = (best / params.temperature).softmax(dim=0)
        mass_before = probs.cumsum(dim=0) - probs
        probs[mass_before > params.top_p] = 0
        return int(tokens[torch.multinomial(probs, 1, generator=self._generator)])


def logprobs_of(samples: list[Sample]) -> LogprobsLists | None:
    """Give vLLM a row per sample: the chosen token, then the likeliest ones."""
    wanted = [s.top_wanted for s in samples if s.top_wanted is not None]
    if not wanted:
        return None
    logprobs = torch.stack([s.logprobs for s in samples])
    width = logprobs.size(1) if -1 in wanted else max(wanted)
    chosen = torch.tensor([[s.token] for s in samples])
    tokens = torch.cat([chosen, logprobs.topk(width).indices], dim=1)
    ranks = (logprobs >= logprobs.gather(1, chosen)).sum(dim=1)
    return LogprobsLists(
        tokens.numpy(), logprobs.gather(1, tokens).numpy(), ranks.numpy()
    )
