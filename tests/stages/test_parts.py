"""The parts of the plugin that need no running engine."""

import json
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.host.launch import stage_config
from vllm_omni_chatterbox.model.constants import END_OF_SPEECH
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.settings import Settings, with_preset
from vllm_omni_chatterbox.stages.code2wav.deadlines import Chunk, Deadlines

SCHEDULES = st.fixed_dictionaries(
    {
        "first_chunk_tokens": st.integers(4, 30),
        "chunk_growth": st.floats(1, 4),
        "largest_chunk_tokens": st.integers(30, 90),
    }
)


def cut(tokens, settings, chunked=True):
    from vllm_omni_chatterbox.stages.talker.chunker import next_chunk

    voice = dict.fromkeys(["flow_tokens", "flow_mel", "xvector"], torch.zeros(1))
    information = {"chunked": chunked, "seed": 1, "token_limit": 1000, **voice}
    manager = SimpleNamespace(request_payload={}, connector=SimpleNamespace(config={"chatterbox": settings}))
    chunks = []
    for count in range(1, len(tokens) + 1):
        request = SimpleNamespace(
            external_req_id="r", additional_information=information, output_token_ids=tokens[:count]
        )
        chunks.append(next_chunk(manager, None, request, is_finished=count == len(tokens)))
    return [chunk for chunk in chunks if chunk is not None]


@given(st.lists(st.integers(0, 6560), min_size=1, max_size=300), st.booleans(), SCHEDULES)
def test_chunks_carry_every_audio_token_once(tokens, stops, schedule):
    chunks = cut(tokens + [END_OF_SPEECH] * stops, schedule)
    assert [token for chunk in chunks for token in chunk.ids.output] == tokens
    assert [chunk.meta.last_chunk for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert [chunk.embed is not None for chunk in chunks] == [True] + [False] * (len(chunks) - 1)
    assert all(len(chunk.ids.output) <= schedule["largest_chunk_tokens"] for chunk in chunks)


def test_chunks_grow_and_a_whole_file_is_one():
    assert [len(chunk.ids.output) for chunk in cut([1] * 600, {})] == [20, 50, 125, 200, 200, 5]
    assert len(cut([1] * 600, {}, chunked=False)) == len(cut([1] * 600, {"chunking": False})) == 1


def test_deadline_order():
    deadlines = Deadlines()
    deadlines.delivered("running dry", now=0)
    deadlines.delivered("far ahead", now=0)
    waiting = {
        "whole file": Chunk(500, 0, True, 100),
        "far ahead": Chunk(200, 195, False, 100),
        "new": Chunk(20, 0, False, 100),
        "running dry": Chunk(125, 70, False, 100),
    }
    assert deadlines.choose(waiting, 400, now=2) == ["running dry", "new", "far ahead", "whole file"]
    assert deadlines.choose(waiting, 50, now=2) == ["running dry"]
    assert deadlines.choose({"whole file": waiting["whole file"], "later": waiting["new"]}, 100, now=23) == [
        "whole file"
    ]


@pytest.mark.parametrize("name", ["one_gpu", "two_gpus", "four_gpus", "two_machines"])
def test_the_gpu_stage_configs_resolve_with_graphs_and_a_named_backend(seeded, name):
    from vllm_omni.config.stage_config import load_deploy_config, merge_pipeline_deploy

    from vllm_omni_chatterbox.host.pipeline import pipeline

    talker, code2wav = merge_pipeline_deploy(pipeline(), load_deploy_config(stage_config(name, {})))
    wanted = {"attention_backend": "FLASH_ATTN", "enforce_eager": False, "dtype": "bfloat16"}
    assert wanted.items() <= talker.yaml_engine_args.items()
    assert code2wav.yaml_engine_args["dtype"] == "float32"


def test_a_backend_that_would_misread_the_branches_is_refused():
    from vllm.v1.attention.backends.flash_attn import FlashAttentionBackend

    from vllm_omni_chatterbox.stages.talker.backbones import check_backend

    check_backend(FlashAttentionBackend.get_name())
    with pytest.raises(ValueError, match="FLASH_ATTN"):
        check_backend("TRITON_ATTN")


def test_settings_are_laid_over_a_preset_and_a_stage_config():
    config = json.loads(stage_config("cpu", with_preset("fast", {"flow_steps": "7"})).read_text())
    settings = Settings.parse(config["connectors"]["chunks"]["extra"]["chatterbox"])
    assert (settings.flow_steps, settings.int8_talker, settings.max_batch_frames) == (7, True, 1536)
    with pytest.raises(ValueError, match="flow_stpes.*flow_steps"):
        with_preset("exact", {"flow_stpes": 1})


@pytest.mark.parametrize("value", [float("nan"), float("inf"), True, "hot", [1], -1])
@pytest.mark.parametrize("name", ["seed", "temperature", "top_p", "min_p", "repetition_penalty", "cfg_weight", "speed"])
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InvalidRequest) as raised:
        Options.parse({name: value})
    assert raised.value.field == name


def test_a_saved_voices_language_is_the_default(seeded, clips, tmp_path):
    prompts = LoadedModel(seeded("multilingual"), voices_dir=tmp_path)
    prompts.voices.store.add("ada", clips[0], language="fr")

    def ids(**options):
        return prompts.speech("Oui.", prompts.voices.find("ada"), Options.parse(options), stream=False)[
            "prompt_token_ids"
        ]

    assert ids() == ids(language="French") != ids(language_id="de-DE")
