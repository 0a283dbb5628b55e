import json

import pytest

from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.host.gpu.checks import GB, Card
from vllm_omni_chatterbox.host.gpu.plan import fit
from vllm_omni_chatterbox.host.launch import stage_config


def plan(model_name, free_gb, name="one_gpu", capability=(9, 0), cards=1, stages=(0, 1), **settings):
    config, model = json.loads(stage_config(name, settings).read_text()), VARIANTS[model_name]
    card = Card(0, "GPU-0", "card", "580.1", capability, 80 * GB, int(free_gb * GB))
    problems = fit(config, model.talker_size, model.s3gen_size, [card] * cards, stages)
    return problems, config["stages"][0], config["connectors"]["chunks"]["extra"]["chatterbox"]


def test_a_large_card_gets_every_slot_and_the_largest_batches(caplog):
    problems, talker, settings = plan("turbo", 79)
    assert (problems, talker["max_num_seqs"], "kv_cache_memory_bytes" in talker) == ([], 64, False)
    assert (settings["max_batch_frames"], settings["gpu_voices"]) == (32 * 576, True)
    assert "slower" not in caplog.text


def test_turbos_64_slots_fit_a_budget_of_14_gb():
    assert plan("turbo", 79, gpu_memory_gb=14)[1] == plan("turbo", 79)[1]


def test_originals_64_slots_fit_it_with_a_smaller_cache(caplog):
    _, talker, settings = plan("original", 79, gpu_memory_gb=14)
    assert talker["max_num_seqs"] == 64
    assert talker["kv_cache_memory_bytes"] / GB == pytest.approx(6.4, abs=0.1)
    assert settings == plan("original", 79)[2] | {"gpu_memory_gb": 14}
    assert "slower" not in caplog.text


@pytest.mark.parametrize("model_name", ["turbo", "original"])
@pytest.mark.parametrize(("free", "budget"), [(7.6, None), (79, 7.6)])
def test_8_gb_hold_8_slots_and_the_user_is_told_what_was_given_up(model_name, free, budget, caplog):
    problems, talker, settings = plan(model_name, free, gpu_memory_gb=budget)
    assert (problems, settings["gpu_voices"]) == ([], False)
    assert 8 <= talker["max_num_seqs"] < 64
    assert caplog.text.count("which is slower") == 2


@pytest.mark.parametrize(("free", "budget", "cause"), [(4, None, "4.0 of its 80.0 GB"), (79, 3, "gpu_memory_gb is 3")])
def test_too_little_memory_is_refused_by_name(free, budget, cause):
    (problem,) = plan("turbo", free, gpu_memory_gb=budget)[0]
    assert cause in problem


def test_what_the_user_has_set_stands():
    settings = plan("turbo", 79, max_batch_frames=4096, gpu_voices=False)[2]
    assert (settings["max_batch_frames"], settings["gpu_voices"]) == (4096, False)


def test_turing_runs_turbo_in_float16_and_refuses_original():
    problems, talker, _ = plan("turbo", 15, capability=(7, 5))
    assert (problems, talker["dtype"], talker["attention_backend"]) == ([], "float16", "TRITON_ATTN")
    assert "--model turbo" in plan("original", 15, capability=(7, 5))[0][0]


def test_only_this_machines_stages_need_a_card():
    assert "GPU 1" in plan("turbo", 79, "two_gpus")[0][0]
    assert plan("turbo", 79, "two_gpus", cards=2)[0] == plan("turbo", 79, "two_gpus", stages=[0])[0] == []
    assert plan("turbo", 4, "two_machines", stages=[1])[0] == []
