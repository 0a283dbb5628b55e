"""vLLM-Omni's own ways in, with none of our routes or classes."""

import io
import json
import wave

import pytest

from benchmarks.harness import command, serving
from tests import support
from tests.support import SPEECH, assert_same_audio, data_url, oracle_audio, watermarked
from vllm_omni_chatterbox import PromptBuilder
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.host.pipeline import STAGE_CONFIGS
from vllm_omni_chatterbox.testing.oracle import Oracle

TEXT = "The ferry leaves at dawn."
OPTIONS = {"cfg_weight": 1.5, "exaggeration": 0.9, "temperature": 3.0, "min_p": 0.1, "repetition_penalty": 1.5}


@pytest.fixture(scope="module")
def expected(seeded):
    oracle = Oracle(locate(seeded("original")))

    def audio(clip, seed, tokens, options):
        oracle.use_voice(clip)
        return watermarked(oracle_audio(oracle, oracle.talk(TEXT, seed, tokens, options).audio_tokens, seed))

    return audio


def test_omni_with_our_prompts_on_two_code2wav_replicas(seeded, clips, expected, tmp_path):
    from vllm_omni import Omni

    stages = [{"stage_id": 1, "num_replicas": 2, "devices": "1,2"}]
    (config := tmp_path / "replicas.yaml").write_text(
        json.dumps({"base_config": str(STAGE_CONFIGS / "cpu.yaml"), "stages": stages})
    )
    builder = PromptBuilder(seeded("original"))
    omni = Omni(model=builder.folder, deploy_config=str(config))
    try:
        replicas = [client.replica_id for client in omni.engine.stage_pools[1].clients]
        # The replicas are served in turn, so each meets the new voice.
        prompts = [builder.build(TEXT, clips[0], seed=seed, max_new_tokens=25, **OPTIONS) for seed in range(4)]
        outputs = sorted(omni.generate(prompts, use_tqdm=False), key=lambda output: output.request_id)
        params = [stage.clone() for stage in omni.default_sampling_params_list]
        params[0].temperature, params[0].max_tokens, params[0].seed = 0, 12, 9
        (greedy,) = omni.generate([builder.build(TEXT)], params, use_tqdm=False)
    finally:
        omni.close()
    assert replicas == [0, 1]
    assert len(outputs) == 4
    for seed, output in enumerate(outputs):
        assert_same_audio(output.multimodal_output["audio"], expected(clips[0], seed, 25, OPTIONS))
    assert_same_audio(greedy.multimodal_output["audio"], expected(None, 9, 12, {"temperature": 0}))


class TestStockServer:
    @pytest.fixture(scope="class")
    def stock(self, seeded):
        with serving([seeded("original"), "--omni"], [command("vllm"), "serve"]) as server:
            yield support.client(server)

    def post(self, stock, **fields):
        return stock.post(SPEECH, json={"input": TEXT, "seed": 4, "max_new_tokens": 30, **fields})

    def test_ref_audio_gives_what_the_oracle_gives(self, stock, clips, expected):
        response = self.post(stock, ref_audio=data_url(clips[1].read_bytes()), extra_params=OPTIONS)
        with wave.open(io.BytesIO(response.raise_for_status().content)) as wav:
            assert_same_audio(from_pcm(wav.readframes(wav.getnframes())), expected(clips[1], 4, 30, OPTIONS))

    def test_an_uploaded_voice_and_the_default_one(self, stock, clips, expected):
        files = {"audio_sample": ("ada.wav", clips[0].read_bytes(), "audio/wav")}
        stock.post("/v1/audio/voices", data={"name": "Ada", "consent": "yes"}, files=files).raise_for_status()
        for voice, clip in (("ada", clips[0]), ("default", None)):
            response = self.post(stock, voice=voice, response_format="pcm", extra_params={"temperature": 0})
            assert_same_audio(from_pcm(response.content), expected(clip, 4, 30, {"temperature": 0}))

    def test_a_stream_with_the_fields_of_the_hosts_benchmark(self, stock):
        fields = {"task_type": "Base", "ref_text": "Words.", "language": "English", "stream": True}
        response = self.post(stock, stream_format="audio", response_format="pcm", **fields)
        assert len(response.content) == 2 * 960 * 30

    @pytest.mark.parametrize(
        ("fields", "named"),
        [
            ({"input": " "}, "input"),
            ({"input": "word " * 700}, "input"),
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

    def test_a_text_model_route_cannot_harm_the_engine(self, stock):
        assert stock.post("/v1/completions", json={"prompt": [1, 2, 3]}).is_error
        assert stock.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "Hi"}]}).is_error
        assert self.post(stock, max_new_tokens=1).status_code == 200
