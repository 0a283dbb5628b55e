"""vLLM's CPU worker, driving vLLM-Omni's model runners."""

# This import swaps torch's CUDA streams and events for stubs, so it comes first.
from vllm.v1.worker.cpu_worker import CPUWorker  # isort: skip

from contextlib import ExitStack
from typing import Any

from vllm.v1.worker.cpu_model_runner import CPUModelRunner
from vllm_omni.worker.gpu_ar_model_runner import GPUARModelRunner
from vllm_omni.worker.gpu_generation_model_runner import GPUGenerationModelRunner
from vllm_omni.worker.mixins import OmniWorkerMixin

from vllm_omni_chatterbox.checkpoint.memory import return_freed_memory
from vllm_omni_chatterbox.host import patches
from vllm_omni_chatterbox.host.cache_size import cache_need
from vllm_omni_chatterbox.host.cpu.timers import coarse_timers
from vllm_omni_chatterbox.host.cpu.turns import Turns
from vllm_omni_chatterbox.host.talker_runner import SeveralTokensRunner
from vllm_omni_chatterbox.settings import Settings


class AutoregressiveRunner(SeveralTokensRunner, GPUARModelRunner, CPUModelRunner):
    """This order puts the CPU runner between Omni's and vLLM's GPU runners."""


class GenerationRunner(GPUGenerationModelRunner, CPUModelRunner):
    """As `AutoregressiveRunner`."""


class Worker(OmniWorkerMixin, CPUWorker):
    model_runner_cls: type[CPUModelRunner]

    def init_device(self) -> None:
        self.use_v2_model_runner = False
        with coarse_timers():  # each of a dozen Gloo groups has a thread that wakes 100 times a second
            super().init_device()
        self.model_runner = self.model_runner_cls(self.vllm_config, self.device)
        self._turns = Turns() if Settings.of_stage(self.model_config).take_turns else None
        self._turn = ExitStack()

    def load_model(self, *args: Any, **kwargs: Any) -> None:
        super().load_model(*args, **kwargs)
        return_freed_memory()
        if self.model_config.enforce_eager:
            for layer in self.vllm_config.compilation_config.static_forward_context.values():
                layer.use_direct_call = True  # attention is wrapped as an operator only for torch.compile's sake
        patches.slow_down_idle_threads(self.model_runner)

    def execute_model(self, scheduler_output: Any) -> Any:
        with ExitStack() as turn:
            if self._turns and scheduler_output.total_num_scheduled_tokens:
                turn.enter_context(self._turns.take())
            output = super().execute_model(scheduler_output)
            self._turn = turn.pop_all() if output is None else ExitStack()  # None asks for `sample_tokens`
            return output

    def sample_tokens(self, grammar_output: Any) -> Any:
        with self._turn:  # the talker makes a step's further tokens in here
            return super().sample_tokens(grammar_output)

    def shutdown(self) -> None:
        patches.collect_no_more()
        super().shutdown()

    def determine_available_memory(self) -> int:
        """The cache's size in the stage config is a ceiling."""
        if ceiling := self.cache_config.kv_cache_memory_bytes:
            self.cache_config.kv_cache_memory_bytes = min(ceiling, cache_need(self))
        return super().determine_available_memory()


class AutoregressiveWorker(Worker):
    model_runner_cls = AutoregressiveRunner


class GenerationWorker(Worker):
    model_runner_cls = GenerationRunner
