"""`vllm serve HUB_ID --omni` from an offline hub cache, with none of our routes or classes."""

import io
import json
import os
import wave
from unittest.mock import patch

import pytest
from transformers import DynamicCache

from benchmarks.harness import command, serving
from tests import support
from tests.hub import offline_cache
from tests.support import SPEECH, assert_same_audio, data_url, oracle_audio, watermarked
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.variants import ORIGINAL
from vllm_omni_chatterbox.testing.oracle import Oracle
from vllm_omni_chatterbox.voices.store import VoiceStore

TEXT = "The ferry leaves at dawn."
OPTIONS = {"cfg_weight": 1.5, "exaggeration": 0.9, "temperature": 3.0, "min_p": 0.1, "repetition_penalty": 1.5}


@pytest.fixture(scope="module")
def expected(seeded):
    oracle = Oracle(locate(seeded("original")))
    for weight in oracle.model.t3.tfmr.layers.parameters():
        if weight.ndim == 2:  # as the server stores them by default
            weight.data = weight.data.half().float()

    def store_in_half(cache, keys, values, *rest, store=DynamicCache.update):
        return store(cache, keys.half().float(), values.half().float(), *rest)

    def audio(clip, seed, tokens, options):
        oracle.use_voice(clip)
        with patch.object(DynamicCache, "update", store_in_half):
            spoken = oracle.talk(TEXT, seed, tokens, options).audio_tokens
        return watermarked(oracle_audio(oracle, spoken, seed))

    return audio


class TestStockServer:
    @pytest.fixture(scope="class")
    def stock(self, seeded, clips, tmp_path_factory):
        home = tmp_path_factory.mktemp("stock")
        variables = offline_cache(home / "hub", {ORIGINAL.repository: (ORIGINAL.revision, seeded("original"))})
        VoiceStore(home / "voices").add("Bo", clips[0], speed=2)
        stages = {"base_config": "cpu.yaml", "stages": [{"stage_id": 1, "num_replicas": 2, "devices": "1,2"}]}
        (home / "mine.yaml").write_text(json.dumps(stages))
        words = [ORIGINAL.repository, "--omni", "--deploy-config", home / "mine.yaml"]
        environment = os.environ | variables | support.QUICK_START | {"CHATTERBOX_VOICES_DIR": str(home / "voices")}
        with serving(words, [command("vllm"), "serve"], env=environment) as server:
            assert sum("stage1" in " ".join(process.cmdline()) for process in server.processes()) == 2
            yield support.client(server)

    def post(self, stock, **fields):
        return stock.post(SPEECH, json={"input": TEXT, "seed": 4, "max_new_tokens": 30, **fields})

    @pytest.mark.parametrize("turn", range(2))
    def test_ref_audio_gives_what_the_oracle_gives_on_either_replica(self, stock, clips, expected, turn):
        response = self.post(stock, ref_audio=data_url(clips[1].read_bytes()), extra_params=OPTIONS)
        with wave.open(io.BytesIO(response.raise_for_status().content)) as wav:
            assert_same_audio(from_pcm(wav.readframes(wav.getnframes())), expected(clips[1], 4, 30, OPTIONS))

    def test_an_uploaded_voice_and_the_default_one(self, stock, clips, expected):
        files = {"audio_sample": ("ada.wav", clips[0].read_bytes(), "audio/wav")}
        stock.post("/v1/audio/voices", data={"name": "Ada", "consent": "yes"}, files=files).raise_for_status()
        for voice, clip in (("ada", clips[0]), ("default", None)):
            response = self.post(stock, voice=voice, response_format="pcm", extra_params={"temperature": 0})
            assert_same_audio(from_pcm(response.content), expected(clip, 4, 30, {"temperature": 0}))

    def test_a_saved_voice_is_listed_and_has_its_defaults(self, stock):
        assert {"Bo", "default"} <= set(stock.get("/v1/audio/voices").json()["voices"])
        fields = {"voice": "Bo", "response_format": "pcm", "model": ORIGINAL.repository}
        assert [len(self.post(stock, **fields, **own).content) for own in ({}, {"speed": 1})] == [28_800, 57_600]

    def test_a_stream_with_the_fields_of_omnis_benchmark(self, stock):
        fields = {"task_type": "Base", "ref_text": "Words.", "language": "English", "stream": True}
        response = self.post(stock, stream_format="audio", response_format="pcm", **fields)
        assert len(response.content) == 2 * 960 * 30
        assert support.metric(stock, "vllm_omni:audio_ttfp_s_count") == 1

    def test_long_text_pauses_and_speed_work_as_on_our_server(self, stock):
        response = self.post(
            stock, input="word " * 900 + "[pause:2s]", max_new_tokens=2, response_format="pcm", speed=2
        )
        segments = 900 * 5 // 300
        assert len(response.content) / 2 == segments * 960 + round(((segments - 1) * 0.1 + 2) * support.RATE)

    @pytest.mark.parametrize(
        ("fields", "named"),
        [
            ({"input": " "}, "input"),
            ({"input": "word " * 20_001}, "input"),
            ({"voice": "nobody"}, "voice"),
            ({"language": "Klingon"}, "language"),
            ({"max_new_tokens": 5000}, "max_new_tokens"),
            ({"seed": -1}, "seed"),
            ({"ref_audio": data_url(b"words")}, "ref_audio"),
            ({"extra_params": {"cfg_weight": -1}}, "cfg_weight"),
            ({"extra_params": {"temperature": "hot"}}, "temperature"),
            ({"extra_params": {"temperature": 5.1}}, "temperature"),
            ({"extra_params": {"colour": 1}}, "colour"),
        ],
    )
    def test_a_bad_field_is_named_and_the_engine_lives(self, stock, fields, named):
        response = self.post(stock, **fields)
        assert response.status_code == 400
        assert named in response.text
        assert self.post(stock, max_new_tokens=1).status_code == 200

    def test_a_field_takes_effect_or_the_client_is_told(self, stock):
        plain, inner = self.post(stock), self.post(stock, extra_params={"cfg_weight": 3})
        outer = self.post(stock, cfg_weight=3, instructions="Be glad.", colour="red")
        assert_same_audio(*(from_pcm(response.content[44:]) for response in (outer, inner)))
        assert inner.content != plain.content
        assert all(name in outer.headers["x-warnings"] for name in ("instructions", "colour", "token limit"))
        items = [{"input": "Hi.", "instructions": "Be glad."}, {"input": "Hi."}]
        results = stock.post(f"{SPEECH}/batch", json={"items": items, "max_new_tokens": 1}).json()["results"]
        assert "instructions has no effect" in results[0]["error"]
        assert results[1]["status"] == "success"

    def test_a_text_model_route_cannot_harm_the_engine(self, stock):
        assert stock.post("/v1/completions", json={"prompt": [1, 2, 3]}).is_error
        assert stock.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "Hi"}]}).is_error
        assert self.post(stock, max_new_tokens=1).status_code == 200
