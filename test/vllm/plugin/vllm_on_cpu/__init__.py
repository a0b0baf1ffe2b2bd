"""A vLLM platform that runs a real model, and really sleeps, without a GPU."""


def register() -> str:
    """Name the platform class, which cannot be imported while vLLM is loading."""
    return "vllm_on_cpu.platform.TorchPlatform"
