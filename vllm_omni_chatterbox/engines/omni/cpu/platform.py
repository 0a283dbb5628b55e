"""What vLLM-Omni asks of a platform, on top of vLLM's own CPU platform."""

import psutil
import torch
from vllm.platforms.cpu import CpuPlatform
from vllm_omni.platforms.interface import OmniPlatform

from vllm_omni_chatterbox.engines.omni.patches import mark_out_of_tree

STAGE_SLOTS = 8


@mark_out_of_tree
class CpuOmniPlatform(OmniPlatform, CpuPlatform):
    """A "device" is only a slot: stages in different ones start in parallel."""

    device_control_env_var = "VISIBLE_CPU_STAGE_SLOTS"  # vLLM would read its own variable as NUMA nodes

    @classmethod
    def get_omni_ar_worker_cls(cls) -> str:
        return f"{__package__}.workers.AutoregressiveWorker"

    @classmethod
    def get_omni_generation_worker_cls(cls) -> str:
        return f"{__package__}.workers.GenerationWorker"

    @classmethod
    def get_torch_device(cls, local_rank: int | None = None) -> torch.device:
        return torch.device("cpu")

    @classmethod
    def get_device_count(cls) -> int:
        return STAGE_SLOTS

    @classmethod
    def get_free_memory(cls, device: torch.device | None = None) -> int:
        return psutil.virtual_memory().available

    @classmethod
    def supports_torch_inductor(cls) -> bool:
        return False

    @classmethod
    def synchronize(cls) -> None:
        """Work on a CPU is done when its call returns."""
