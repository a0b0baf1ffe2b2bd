"""A vLLM worker extension that reads PyTorch's own peak memory counters.

It runs inside whatever vLLM image the user chose, so it needs nothing but PyTorch.
"""

import torch

# The supervisor calls the extension only once it has seen this line.
print("Catnap's worker extension is loaded", flush=True)


class Extension:
    """vLLM adds these methods to each worker."""

    def catnap_take_peaks(self) -> dict[str, int]:
        """Return the peaks since the last call, or nothing where PyTorch keeps none."""
        if not torch.cuda.is_initialized():
            return {}
        peaks = {
            "reserved": torch.cuda.max_memory_reserved(),
            "allocated": torch.cuda.max_memory_allocated(),
        }
        torch.cuda.reset_peak_memory_stats()
        return peaks
