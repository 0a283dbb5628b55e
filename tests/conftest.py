import os
from functools import cache

import pytest
from hypothesis import settings

from benchmarks.harness import serving
from tests import support
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.engines.omni.process import set_environment
from vllm_omni_chatterbox.testing.seeded import make_checkpoint

set_environment(verbose=False)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# At the tiny size, Nano is Turbo and v3 is v2 in all but their files' names.
DISTINCT_WHEN_TINY = ["original", "multilingual", "turbo"]
# Original has Multilingual's talker, and meets the oracle through the stock server.
DISTINCT_IN_THE_ENGINE = ["multilingual", "turbo"]


def pytest_addoption(parser):
    parser.addoption("--size", choices=["tiny", "full"], default="tiny", help="of the seeded checkpoints")
    parser.addoption("--variants", help="for parity tests: names with commas between them, or `all`")
    parser.addoption("--rehearse", default="multilingual", help="variants whose talker takes a GPU's way in the engine")
    parser.addoption("--thorough", action="store_true", help="the two-model server also has replicas, and loads again")


def pytest_generate_tests(metafunc):
    if "variant" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("variants")
        default = DISTINCT_IN_THE_ENGINE if "rig" in metafunc.fixturenames else DISTINCT_WHEN_TINY
        names = list(VARIANTS) if chosen == "all" else chosen.split(",") if chosen else default
        metafunc.parametrize("variant", names, scope="module")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    os.environ.setdefault("HF_HOME", os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    os.environ["HF_HOME"] = os.path.expanduser(os.environ["HF_HOME"])
    # Workers share one cache, so that the kernels are compiled once.
    run = tmp_path_factory.getbasetemp()
    cache_home = (run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "cache"
    os.environ.update(XDG_CACHE_HOME=str(cache_home), XDG_DATA_HOME=str(home / "data"))
    os.environ.update(
        SPEAKER_SAMPLES_DIR=str(home / "speakers"), NO_PROXY="127.0.0.1,localhost," + os.environ.get("NO_PROXY", "")
    )
    for name in ("CHATTERBOX_VOICES_DIR", "CHATTERBOX_API_KEY", "VLLM_API_KEY"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def seeded(tmp_path_factory, pytestconfig):
    """A variant's name to the folder of a seeded checkpoint."""

    @cache
    def folder(variant):
        path = tmp_path_factory.mktemp("model")
        make_checkpoint(path, VARIANTS[variant], tiny=pytestconfig.getoption("size") == "tiny")
        return path

    return folder


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Files of three different hummed voices."""
    folder = tmp_path_factory.mktemp("clips")
    for seed, seconds in enumerate((6, 7.3, 11)):
        (folder / f"hum{seed}.wav").write_bytes(support.synthetic_clip(seconds, seed))
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def demo_server(tmp_path_factory):
    voices, media = tmp_path_factory.mktemp("voices"), tmp_path_factory.mktemp("media")
    (lexicon := media / "words.csv").write_text("ETA,arrival\n")
    flags = ["--model", "demo", "--voices-dir", voices, "--api-key", support.KEY, "--max-requests", "24"]
    flags += ["--recognizer", "openai/whisper-tiny", "--word-timestamps", "--lexicon", lexicon]
    flags += ["--watchdog-seconds", watchdog_seconds := 5, "--drain-seconds", "300", "--cors-origin", "http://app.test"]
    flags += ["--allowed-local-media-path", media, "--allowed-media-domains", "localhost"]
    with serving(flags, process_group=0) as server:
        server.voices, server.media, server.watchdog_seconds = voices, media, watchdog_seconds
        yield server


@pytest.fixture(scope="session")
def http(demo_server):
    with support.client(demo_server) as client:
        yield client


@pytest.fixture(scope="session")
def hear():
    """Samples to what Whisper hears."""
    from vllm_omni_chatterbox.audio.decode import Clip
    from vllm_omni_chatterbox.quality.recognizers import LocalWhisper

    whisper = LocalWhisper("openai/whisper-base")
    return lambda samples: whisper.transcribe(Clip(samples, support.RATE), "en")
