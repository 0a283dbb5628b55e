"""vLLM's CPU worker, driving vLLM-Omni's model runners."""

# This import swaps torch's CUDA streams and events for stubs, so it comes first.
from vllm.v1.worker.cpu_worker import CPUWorker  # isort: skip

from vllm.v1.worker.cpu_model_runner import CPUModelRunner
from vllm_omni.worker.gpu_ar_model_runner import GPUARModelRunner
from vllm_omni.worker.gpu_generation_model_runner import GPUGenerationModelRunner
from vllm_omni.worker.mixins import OmniWorkerMixin


class AutoregressiveRunner(GPUARModelRunner, CPUModelRunner):
    """This order puts the CPU runner between Omni's and vLLM's GPU runners."""


class GenerationRunner(GPUGenerationModelRunner, CPUModelRunner):
    """As `AutoregressiveRunner`."""


class Worker(OmniWorkerMixin, CPUWorker):
    model_runner_cls: type[CPUModelRunner]

    def init_device(self) -> None:
        self.use_v2_model_runner = False
        super().init_device()
        self.model_runner = self.model_runner_cls(self.vllm_config, self.device)

    def determine_available_memory(self) -> int:
        """The cache's size in the stage config is a ceiling: a small model takes only what it can fill."""
        longest = sum(spec.max_memory_usage_bytes(self.vllm_config) for spec in self.get_kv_cache_spec().values())
        if ceiling := self.cache_config.kv_cache_memory_bytes:
            self.cache_config.kv_cache_memory_bytes = min(ceiling, max(1, longest * self.scheduler_config.max_num_seqs))
        return super().determine_available_memory()


class AutoregressiveWorker(Worker):
    model_runner_cls = AutoregressiveRunner


class GenerationWorker(Worker):
    model_runner_cls = GenerationRunner
