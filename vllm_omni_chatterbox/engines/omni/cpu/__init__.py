"""A CPU platform for vLLM-Omni, which ships none."""


def detect() -> str | None:
    """The `vllm_omni.platform_plugins` entry point: our platform if vLLM is a CPU build."""
    from vllm.platforms import current_platform

    return f"{__name__}.platform.CpuOmniPlatform" if current_platform.is_cpu() else None
