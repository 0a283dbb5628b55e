from pathlib import Path
from pkgutil import resolve_name

import pytest

from vllm_omni_chatterbox.engines.omni.stage_config import read_stage_config, write_stage_config
from vllm_omni_chatterbox.settings import Settings, with_preset


@pytest.mark.parametrize("name", ["one_gpu", "two_gpus", "four_gpus", "two_machines"])
def test_the_gpu_stage_configs_resolve_with_graphs_and_a_named_backend(seeded, name):
    from vllm_omni.config.stage_config import load_deploy_config, merge_pipeline_deploy

    from vllm_omni_chatterbox.engines.omni.plugin.pipeline import pipeline

    talker, code2wav = merge_pipeline_deploy(
        pipeline("chatterbox_omni"), load_deploy_config(write_stage_config(read_stage_config(name, {})))
    )
    wanted = {"attention_backend": "FLASH_ATTN", "enforce_eager": False, "dtype": "bfloat16"}
    assert wanted.items() <= talker.yaml_engine_args.items()
    assert code2wav.yaml_engine_args["dtype"] == "float32"
    assert talker.yaml_engine_args["async_scheduling"] is False
    workers = [resolve_name(stage.yaml_engine_args["worker_cls"]) for stage in (talker, code2wav)]
    assert [worker.stage for worker in workers] == ["The talker", "Code2wav"]


def test_settings_are_laid_over_a_preset_and_a_stage_config():
    config = read_stage_config("cpu", with_preset("fast", {"flow_steps": "7"}))
    settings = Settings.parse(config["connectors"]["chunks"]["extra"]["chatterbox"])
    assert (settings.flow_steps, settings.int8_talker, settings.max_batch_frames) == (7, True, 1536)
    with pytest.raises(ValueError, match="flow_stpes.*flow_steps"):
        with_preset("exact", {"flow_stpes": 1})


def test_the_wheel_and_a_clone_have_the_stage_configs_inside_the_package():
    from hatchling.builders.wheel import WheelBuilder

    root = Path(__file__).parents[3]
    shipped = {file.distribution_path for file in WheelBuilder(str(root)).recurse_included_files()}
    wanted = {f"vllm_omni_chatterbox/stage_configs/{path.name}" for path in (root / "stage_configs").iterdir()}
    assert len(wanted) == 6
    assert wanted <= shipped
    assert all((root / path).is_file() for path in wanted)


@pytest.mark.parametrize(("own", "base"), [("mine.yaml", "cpu.yaml"), ("cpu.yaml", "cpu.yaml"), ("mine.yaml", "cpu")])
def test_a_users_base_config_finds_ours(tmp_path, own, base):
    (tmp_path / own).write_text(f"base_config: {base}\nstages: [{{stage_id: 0, max_num_seqs: 3}}]")
    (tmp_path / "top.yaml").write_text(f"base_config: {own}")
    for name in (own, "top.yaml"):
        config = read_stage_config(tmp_path / name, {})
        assert (config["pipeline"], config["stages"][0]["max_num_seqs"]) == ("chatterbox_omni", 3)
        assert config["connectors"]["chunks"]["name"] == "SlowPollingConnector"


def test_a_base_config_beside_the_users_file_wins_over_ours(tmp_path):
    (tmp_path / "cpu.yaml").write_text("base_config: one_gpu.yaml")
    (tmp_path / "mine.yaml").write_text("base_config: cpu.yaml")
    assert read_stage_config(tmp_path / "mine.yaml", {})["stages"][0]["dtype"] == "bfloat16"
