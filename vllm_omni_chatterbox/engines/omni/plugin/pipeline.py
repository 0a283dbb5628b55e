"""The fixed topology. What an operator may tune is in `stage_configs/`."""

from pathlib import Path

from vllm.platforms import current_platform
from vllm_omni.config.stage_config import PipelineConfig, StageExecutionType, StagePipelineConfig

from vllm_omni_chatterbox.model.constants import END_OF_SPEECH
from vllm_omni_chatterbox.model.t3.sampling import NOT_FINITE

STAGE_CONFIGS = Path(__file__).parents[3] / "stage_configs"
TALKER_STAGE = "chatterbox_talker"


def shipped_stage_configs() -> dict[str, Path]:
    return {path.stem: path for path in STAGE_CONFIGS.glob("*.yaml")}


def default_stage_config() -> Path:
    return STAGE_CONFIGS / ("cpu.yaml" if current_platform.is_cpu() else "one_gpu.yaml")


def pipeline(name: str) -> PipelineConfig:
    return PipelineConfig(
        model_type=name,
        model_arch="ChatterboxTalker",
        default_deploy_config_name=str(default_stage_config()),
        stages=(
            StagePipelineConfig(
                stage_id=0,
                model_stage=TALKER_STAGE,
                execution_type=StageExecutionType.LLM_AR,
                scheduler_cls="vllm_omni_chatterbox.engines.omni.talker.scheduler.TalkerScheduler",
                owns_tokenizer=True,
                engine_output_type="latent",
                prompt_transform_func=f"{__package__}.admission.admit",
                async_chunk_process_next_stage_input_func="vllm_omni_chatterbox.engines.omni.connectors.pieces.unused_producer",
                sampling_constraints={"detokenize": False, "stop_token_ids": [END_OF_SPEECH, NOT_FINITE]},
            ),
            StagePipelineConfig(
                stage_id=1,
                model_stage="chatterbox_code2wav",
                model_arch="ChatterboxCode2Wav",
                execution_type=StageExecutionType.LLM_GENERATION,
                scheduler_cls="vllm_omni_chatterbox.engines.omni.code2wav.scheduler.Code2WavScheduler",
                input_sources=(0,),
                final_output=True,
                final_output_type="audio",
                engine_output_type="audio",
                retains_state_across_chunks=True,
                sampling_constraints={"detokenize": False},
            ),
        ),
    )
