import asyncio
import json
import subprocess
import sys
import weakref
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyloudnorm
import pytest
import torch

from tests.support import RATE, synthetic_clip
from vllm_omni_chatterbox import InvalidRequest, VoiceStore
from vllm_omni_chatterbox.audio.decode import Clip, decode
from vllm_omni_chatterbox.audio.loudness import clip_loudness
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.voices.conditioning import VoiceBuilder
from vllm_omni_chatterbox.voices.library import CACHED_VOICES, VoiceLibrary

CLIP, OTHER_CLIP = synthetic_clip(6, 1), synthetic_clip(6, 2)


@pytest.fixture
def store(tmp_path):
    return VoiceStore(tmp_path / "voices")


@pytest.fixture
def library(seeded, store):
    return Model(seeded("original"), voices_dir=store.folder).voices


def test_add_replace_list_and_delete(store):
    store.add("Zoë Ng", CLIP)
    store.add("zoë ng", OTHER_CLIP, language="German")
    (voice,) = VoiceStore(store.folder).list()
    assert (voice.name, voice.language, voice.read_audio()) == ("Zoë Ng", "de", OTHER_CLIP)
    assert store.get("ZOË NG.wav") == voice
    store.delete("Zoë Ng")
    assert store.list() == []


def test_format_version_1_opens(store):
    """Written here by hand, as docs/voices.md describes it, so that it cannot drift with the code."""
    store.folder.mkdir()
    with zipfile.ZipFile(store.folder / "Ada.voice", "w") as archive:
        archive.writestr("voice.json", '{"version": 1, "language": "fr", "created_at": 1798000000, "consent": "c1"}')
        archive.writestr("audio", CLIP)
    voice = store.get("ada")
    assert (voice.name, voice.language, voice.created_at, voice.read_audio()) == ("Ada", "fr", 1798000000, CLIP)


def test_a_damaged_or_newer_voice_is_named_and_hides_no_other(store):
    store.add("good", CLIP)
    (store.folder / "bad.voice").write_bytes(b"PK")
    with zipfile.ZipFile(store.folder / "new.voice", "w") as archive:
        archive.writestr("voice.json", json.dumps({"version": 2}))
    assert [voice.name for voice in store.list()] == ["good"]
    for name, cause in (("bad", "bad.voice cannot be read"), ("new", "version 2")):
        with pytest.raises(InvalidRequest, match=cause):
            store.get(name)


@pytest.mark.parametrize("name", ["../x", "<b>x</b>", "a/b", "", ".hidden", "x" * 61, "a\nb", "default"])
def test_a_name_is_never_a_path_or_markup(store, tmp_path, name):
    with pytest.raises(InvalidRequest, match="name"):
        store.add(name, CLIP)
    assert list(tmp_path.iterdir()) == []


def test_a_bad_clip_or_a_kill_in_mid_write_leaves_the_old_voice(store, clips):
    store.add("ada", CLIP)
    with pytest.raises(InvalidRequest):
        store.add("ada", b"not audio")
    code = "import os, sys; from vllm_omni_chatterbox import VoiceStore; os.fsync = lambda _: os._exit(9)\n"
    code += "VoiceStore(sys.argv[1]).add('ada', sys.argv[2])"
    assert subprocess.run([sys.executable, "-c", code, store.folder, clips[0]]).returncode == 9
    assert [voice.read_audio() for voice in store.list()] == [CLIP]


def test_a_dropped_clip_is_a_voice_and_follows_its_file(store, library):
    store.folder.mkdir()
    for clip in (CLIP, OTHER_CLIP):
        (store.folder / "Emily.WAV").write_bytes(clip)
        assert library.find("emily").voice is library.find(clip).voice


def test_a_name_follows_its_files(store, library, monkeypatch):
    def find():
        return asyncio.run(library.find_async("alloy"))

    monkeypatch.setattr(library._builder, "voice", len)
    monkeypatch.setattr(library._encodings, "find_or_make", lambda file, clip, encode: encode())
    store.folder.mkdir()
    assert find().is_built_in
    for seconds in (2, 3):
        (store.folder / "alloy.wav").write_bytes(synthetic_clip(seconds))
        assert find().voice == seconds * RATE
    store.add("alloy", CLIP, language="de")
    assert (find().voice, find().language) == (6 * RATE, "de")


def test_openai_names_are_the_built_in_voice_until_one_is_saved(store, library):
    assert library.find("Alloy").is_built_in
    store.add("alloy", CLIP)
    assert not library.find("Alloy").is_built_in
    with pytest.raises(InvalidRequest, match="default, alloy"):
        library.find("nobody")


def test_a_string_is_never_read_as_a_path(library, clips):
    with pytest.raises(InvalidRequest, match="no voice named"):
        library.find(str(clips[0]))


@pytest.mark.parametrize("name", VARIANTS)
def test_one_saved_voice_works_with_every_variant(seeded, store, name):
    store.add("ada", CLIP, language="de")
    speaker = Model(seeded(name), voices_dir=store.folder).voices.find("ada")
    assert (len(speaker.voice.flow.tokens), speaker.language) == (150, "de")


def test_a_voice_is_encoded_once_and_the_cache_is_bounded(library, monkeypatch):
    encoded = []
    monkeypatch.setattr(library._builder, "voice", lambda samples: encoded.append(1) or object())
    with ThreadPoolExecutor(8) as pool:
        assert len({speaker.voice for speaker in pool.map(library.find, [CLIP] * 8)}) == len(encoded) == 1
    for number in range(200):
        library.find(Clip(np.full(10, number, np.float32), RATE))
    assert len(library._cache) == CACHED_VOICES


def test_of_a_long_clip_the_start_of_its_speech_is_taken(library):
    speech = np.tile(decode(CLIP, RATE), 30)
    late = np.concatenate([np.zeros(20 * RATE, np.float32), speech])
    voice = library.find(Clip(late, RATE)).voice
    assert (len(voice.talker_tokens), len(voice.flow.tokens)) == (150, 250)
    torch.testing.assert_close(voice.flow.mel, library.find(Clip(speech, RATE)).voice.flow.mel, atol=0.2, rtol=0)


def test_turbo_needs_five_seconds(seeded):
    with pytest.raises(InvalidRequest, match="needs 5 s"):
        Model(seeded("turbo")).voices.find(synthetic_clip(3))


def test_the_cpu_keeps_no_speech_tokenizer_between_two_voices(library, monkeypatch):
    made, make = [], Weights.speech_tokenizer
    monkeypatch.setattr(Weights, "speech_tokenizer", lambda self: made.append(weakref.ref(it := make(self))) or it)
    library.find(CLIP)
    assert [reference() for reference in made] == [None]


def test_a_saved_voice_is_encoded_once_for_all_processes_until_it_changes_or_goes(store, seeded, monkeypatch):
    encoded, voice = [], VoiceBuilder.voice
    monkeypatch.setattr(VoiceBuilder, "voice", lambda *given: encoded.append(1) or voice(*given))

    def find(name="original"):
        checkpoint = locate(seeded(name))
        found = VoiceLibrary(checkpoint, Weights(checkpoint), store).find("ada").voice
        return found.packed_for_talker + found.packed_for_flow

    store.add("ada", CLIP)
    assert (first := find()) == find() and len(encoded) == 1
    (file,) = store.folder.glob(".encoded/ada/*")
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert find() == first and len(encoded) == 2
    assert find("turbo") != first
    store.add("ada", synthetic_clip(6, 9))
    assert find() != first
    store.delete("ada")
    assert list(store.folder.iterdir()) == []


@pytest.mark.parametrize(("seconds", "gain"), [(5.04, 1), (7.37, 30), (6.1, 0.02), (5.27, 0)])
def test_a_clips_loudness_is_pyloudnorms(seconds, gain):
    samples = gain * decode(synthetic_clip(seconds), RATE)
    ours, theirs = clip_loudness(samples, RATE), pyloudnorm.Meter(RATE).integrated_loudness(samples)
    assert ours == pytest.approx(theirs if gain else np.nan, abs=1e-5, nan_ok=True)
