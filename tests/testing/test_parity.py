import pytest
import soxr
import torch

from tests.checkpoint.layouts import save_pack, save_talker
from tests.support import RATE, shared
from vllm_omni_chatterbox.audio.decode import decode
from vllm_omni_chatterbox.checkpoint.watermark import load_detector, load_watermark
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.testing import parity
from vllm_omni_chatterbox.testing.oracle import Oracle


@pytest.fixture(scope="module")
def pair(seeded, variant):
    prompts = Model(seeded(variant))
    return prompts, Oracle(prompts.checkpoint)


def assert_within_tolerance(errors):
    print({part: f"{error:.0e}" for part, error in errors.items()})
    assert {part: error for part, error in errors.items() if not error <= parity.TOLERANCE} == {}


@pytest.mark.parametrize("name", ["jfk.flac", "lj.flac"])
def test_a_voice_from_real_speech(pair, name):
    assert_within_tolerance(parity.compare_voice(*pair, shared(f"audio/{name}")))


def test_a_voice_from_a_hummed_clip(pair, clips):
    assert_within_tolerance(parity.compare_voice(*pair, clips[1]))


@pytest.mark.parametrize("cloned", [False, True])
def test_embeddings_mel_pitch_source_and_waveform(pair, clips, cloned):
    assert_within_tolerance(parity.compare_synthesis(*pair, clips[0] if cloned else None))


def test_a_pack_with_a_pickled_talker_of_another_vocabulary(seeded, tmp_path):
    """Resemble's package loads neither as it stands, and `doctor` compares whatever model it is given."""
    (save_pack(seeded, tmp_path, "t3_hi.safetensors") / "t3_hi.safetensors").unlink()
    save_talker(seeded, "multilingual", tmp_path / "tune.pt", 2500)
    model = Model(tmp_path, base=seeded("original"))
    assert_within_tolerance(parity.compare_synthesis(model, Oracle(model.checkpoint), None))


def test_the_watermark_is_perths(clips):
    import perth

    theirs, samples = perth.PerthImplicitWatermarker(), decode(clips[0].read_bytes(), RATE)
    ours = load_watermark()(None, torch.tensor(samples)[None])[0].numpy()
    # Perth resamples the speech itself, there and back, and we resample only the mark.
    their_mark = theirs.apply_watermark(samples, RATE) - soxr.resample(soxr.resample(samples, RATE, 32000), 32000, RATE)
    inner = slice(RATE // 4, -RATE // 4)
    assert parity.relative_error(torch.tensor(ours - samples)[inner], torch.tensor(their_mark)[inner]) < 1e-3
    for audio, marked in ((ours, 1), (samples, 0)):
        assert theirs.get_watermark(audio, RATE) == marked
        assert load_detector()(torch.tensor(audio)) == pytest.approx(theirs.get_watermark(audio, RATE, False), abs=0.02)
