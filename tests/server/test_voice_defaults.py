"""A saved voice's own values for the options of a request."""

import json
from io import StringIO

import pytest

from tests.api.local import stand_in_engine
from tests.server.protocols import PROTOCOLS, seconds_by, wyoming
from tests.server.stand_in import runtime_of, standing_in
from tests.support import SPEECH, cli, synthetic_clip
from vllm_omni_chatterbox.api.prompt_builder import PromptBuilder
from vllm_omni_chatterbox.api.sync_api import Chatterbox
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.voices.store import VoiceStore

CLIP = synthetic_clip(6)
OWN = {"speed": 2, "exaggeration": 1.5, "seed": 7, "pronunciations": {"Hello": "Howdy"}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with standing_in(places=16, runtimes=[runtime_of(voices_dir=tmp_path_factory.mktemp("voices"))]) as rig:
        yield rig


@pytest.fixture
def rig(server):
    server.service.store.add("ada", CLIP, **OWN)
    server.engine.prompts.clear()
    yield server
    for voice in server.service.store.list():
        server.service.store.delete(voice.name)


def ids(rig, text):
    return rig.synthesizer.model.text_ids(text, "en")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_honours_them_and_a_requests_own_values_win(rig, protocol):
    assert seconds_by(protocol, rig, voice="ada") == 0.5
    (prompt,) = rig.engine.prompts
    assert (prompt.controls["exaggeration"], prompt.seed, prompt.text_ids) == (1.5, 7, ids(rig, "Howdy."))
    if protocol is not wyoming:  # which has no options
        assert seconds_by(protocol, rig, voice="ada", speed=1, exaggeration=0.5, seed=3) == 1
        assert (rig.engine.prompts[-1].controls["exaggeration"], rig.engine.prompts[-1].seed) == (0.5, 3)


def test_a_tagged_voice_brings_its_sound_and_the_times_follow(rig):
    body = {"input": "One. [voice:ada] Two. [/voice] Three.", "word_timestamps": True, "response_format": "pcm"}
    reply = rig.http.post(SPEECH, json=body).json()
    assert [prompt.controls["exaggeration"] for prompt in rig.engine.prompts] == [0.5, 1.5, 0.5]
    spans = [(each["start"], each["end"]) for each in reply["segments"]]
    assert [end - start for start, end in spans] == pytest.approx([1, 0.5, 1])
    assert [(word["start"], word["end"]) for word in reply["words"]] == [
        pytest.approx(span, abs=1e-3) for span in spans
    ]
    assert len(reply["audio"]) * 3 / 4 / 2 / 24_000 == pytest.approx(spans[-1][1], abs=1e-3)


@pytest.mark.parametrize("through_a_server", [False, True])
def test_python_and_books_honour_them_and_a_cache_follows_a_change(rig, monkeypatch, tmp_path, through_a_server):
    engines, store = [rig.engine] if through_a_server else stand_in_engine(monkeypatch), rig.service.store
    with Chatterbox(
        **{"server": rig.url} if through_a_server else {"model": "demo", "voices_dir": store.folder}
    ) as tts:

        def book(**options):
            engines[0].prompts.clear()
            made = tts.make_book(StringIO("Hello."), tmp_path / "a.wav", "ada", cache=tmp_path / "cache", **options)
            return made.duration, made.seed, [prompt.text_ids for prompt in engines[0].prompts]

        assert ((audio := tts.generate("Hello.", "ada")).duration, audio.seed) == (0.5, 7)
        assert [book(), book()] == [(0.5, 7, [ids(rig, "Howdy.")]), (0.5, 7, [])]
        assert tts.voices.set_defaults("ada", speed=0.5, seed=None).defaults.keys() == OWN.keys() - {"seed"}
        assert book() == (2, 7, [ids(rig, "Howdy.")])
        assert book(speed=2) == (0.5, 7, [])
        tts.voices.add("bo", CLIP, pronunciations={"Howdy": "Hi"}, normalize=False)
        tts.make_book(StringIO("[voice:bo] Howdy."), tmp_path / "b.wav")  # a text has its own voice's pronunciations
        assert engines[0].prompts[-1].text_ids == ids(rig, "Howdy.")


def test_a_book_is_refused_once_they_change_under_it(rig):
    expect = {"defaults": rig.http.get("/v1/audio/models?fingerprint=true").json()["models"][0]["defaults"]}
    body = {"input": "Hi.", "voice": "ada", "expect": expect}
    assert rig.http.post(SPEECH, json=body).status_code == 200
    rig.service.store.set_defaults("ada", temperature=0.3)
    assert rig.http.post(SPEECH, json=body).status_code == 409


def test_they_are_set_over_http_and_by_the_command(rig):
    form = {"name": "bo", "speed_factor": "1.25", "normalize": "false", "pronunciations": '{"a": "b"}', "seed": ""}
    saved = rig.http.post("/v1/audio/voices", data=form, files={"audio_sample": CLIP}).json()
    assert saved["defaults"] == {"speed": 1.25, "normalize": False, "pronunciations": {"a": "b"}}
    assert cli("voices", "set", "bo", "--cfg-weight", 0.3, "--unset", "lexicon", "--server", rig.url).returncode == 0
    listed = cli("voices", "--voices-dir", rig.service.store.folder).stdout.decode()
    assert listed.splitlines()[1].split("\t")[3] == "cfg_weight=0.3 speed=1.25 normalize=false"
    assert rig.http.patch("/v1/audio/voices/nobody/defaults", json={"speed": 2}).status_code == 404


@pytest.mark.parametrize("wrong", [{"speed": 9}, {"sped": 1}, {"verify": True}, {"pronunciations": {"": "a"}}])
def test_a_wrong_default_is_named_and_changes_nothing(rig, wrong):
    upload = {"data": {"name": "ada", "defaults": json.dumps(wrong)}, "files": {"audio_sample": synthetic_clip(2)}}
    for reply in (
        rig.http.patch("/v1/audio/voices/ada/defaults", json=wrong),
        rig.http.post("/v1/audio/voices", **upload),
    ):
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, *wrong)
    assert ((voice := rig.service.store.get("ada")).defaults, voice.read_audio()) == (OWN, CLIP)


def test_elevenlabs_settings_are_the_same_store_and_those_of_0_3_apply_everywhere(rig):
    stored = '{"stability": 0.3, "similarity_boost": 0.75, "style": 0.0, "use_speaker_boost": true, "speed": 0.5}'
    (rig.service.store.folder / ".settings/ada.json").write_text(f'{{"version": 1, "settings": {stored}}}')
    assert [seconds_by(protocol, rig, voice="ada") for protocol in PROTOCOLS] == [2] * len(PROTOCOLS)
    rig.service.store.set_defaults("ada", exaggeration=1.5)
    rig.http.post("/v1/voices/ada/settings/edit", json={"speed": 1.1}).raise_for_status()
    assert rig.http.get("/v1/voices/ada/settings").json() == json.loads(stored) | {"speed": 1.1}
    assert rig.service.store.get("ada").defaults == {"speed": 1.1, "exaggeration": 1.5}


def test_a_control_that_the_model_lacks_is_left_out_without_a_warning(seeded, tmp_path, caplog):
    VoiceStore(tmp_path).add("ada", CLIP, exaggeration=1.5, temperature=0.3)
    built = PromptBuilder(seeded("turbo"), voices_dir=tmp_path).build("Hi.", "ada")["additional_information"]
    assert (built["exaggeration"], built["temperature"], "no effect" in caplog.text) == (0, 0.3, False)


@pytest.mark.parametrize(("content", "cause"), [("{", "delete it"), ('{"version": 2}', "upgrade")])
def test_a_file_that_cannot_be_read_is_named_and_kept(tmp_path, content, cause):
    (store := VoiceStore(tmp_path)).add("ada", CLIP, speed=2)
    (file := tmp_path / ".settings/ada.json").write_text(content)
    with pytest.raises(InvalidRequest, match=f"ada.json.*{cause}"):
        store.set_defaults("ada", speed=1)
    assert file.read_text() == content
