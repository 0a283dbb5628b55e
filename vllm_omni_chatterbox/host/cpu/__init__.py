"""A CPU platform for vLLM-Omni, which ships none."""

import os


def detect() -> str | None:
    """The `vllm_omni.platform_plugins` entry point: our platform if vLLM is a CPU build."""
    from vllm.platforms import current_platform

    if not current_platform.is_cpu():
        return None
    # Otherwise each stage spawns a further process for its worker, pinned to the first core.
    os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
    return f"{__name__}.platform.CpuOmniPlatform"
