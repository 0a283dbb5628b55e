import subprocess
import sys
from io import StringIO

import pytest

from tests.api.local import stand_in_engine
from tests.documents.epubs import epub
from tests.support import KEY
from vllm_omni_chatterbox import Chatterbox, InvalidRequest, extras
from vllm_omni_chatterbox.api import local
from vllm_omni_chatterbox.engines import opening
from vllm_omni_chatterbox.engines.omni.launch import Launcher
from vllm_omni_chatterbox.errors import MissingExtra
from vllm_omni_chatterbox.runtime.setup import Setup

IF_IT_CAN = "omni if the GPU can run it"


def choose(monkeypatch, installed, work, flags=(), **setup):
    for module in opening, extras:
        monkeypatch.setattr(module, "omni_device", lambda: installed)
    return opening.choose_engine(
        Setup("demo", **setup), is_shared=work == "serve", is_brief=work == "brief", engine_flags=flags
    )


@pytest.mark.parametrize(
    ("installed", "work", "setup", "engine"),
    [
        ("cpu", "serve", {}, "omni"),
        ("cuda", "serve", {"device": "CUDA"}, "omni"),
        (None, "serve", {}, "embedded"),
        ("cpu", "serve", {"device": "cuda"}, "embedded"),
        ("cuda", "serve", {"engine": "embedded"}, "embedded"),
        ("cpu", "long", {}, "embedded"),
        ("cuda", "long", {}, IF_IT_CAN),
        ("cuda", "long", {"device": "cpu"}, "embedded"),
        ("cuda", "brief", {}, "embedded"),
        ("cpu", "brief", {"stage_config": "cpu"}, "omni"),
        ("cpu", "brief", {"engine": "omni"}, "omni"),
    ],
)
def test_which_engine_speaks(monkeypatch, installed, work, setup, engine):
    assert choose(monkeypatch, installed, work, **setup) == engine


@pytest.mark.parametrize(
    ("installed", "given", "kind", "cause"),
    [
        (None, {"engine": "omni"}, MissingExtra, r"\./run setup"),
        (None, {"flags": ["--max-num-seqs", "2"]}, MissingExtra, "--max-num-seqs needs vLLM-Omni"),
        ("cpu", {"engine": "embedded", "stage_config": "cpu"}, InvalidRequest, "a stage config is for vLLM-Omni"),
        ("cpu", {"engine": "embedded", "flags": ["--dtype=half"]}, InvalidRequest, "--dtype is for vLLM-Omni"),
        ("cpu", {"engine": "omni", "device": "mps"}, InvalidRequest, "runs on cpu"),
        ("cpu", {"engine": "fast"}, InvalidRequest, "auto, omni, embedded"),
        ("cpu", {"device": "tpu"}, InvalidRequest, "'tpu' is not one of"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(monkeypatch, installed, given, kind, cause):
    with pytest.raises(kind, match=cause):
        choose(monkeypatch, installed, "serve", **given)


@pytest.mark.parametrize(("words", "fits", "asked"), [(1, True, Setup), (9, True, Launcher), (9, False, Setup)])
def test_on_a_gpu_a_long_book_gets_vllm_omni_if_the_card_can_run_it(monkeypatch, tmp_path, words, fits, asked):
    engines = stand_in_engine(monkeypatch)
    monkeypatch.setattr(opening, "omni_device", lambda: "cuda")
    monkeypatch.setattr(Launcher, "runs_on_gpu", lambda _: fits)
    monkeypatch.setattr(local, "LONG_WORK_CHARACTERS", 20)
    with Chatterbox("demo", lazy=True) as tts:
        tts.make_book(StringIO("word " * words), tmp_path / "a.wav")
    assert type(engines[0].given) is asked


# Runs the command where only the bare package's dependencies, and theirs, can be imported.
BARE = """
import sys
from importlib.metadata import packages_distributions, requires
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

allowed, pending = set(), ["vllm-omni-chatterbox"]
while pending:
    allowed.add(canonicalize_name(name := pending.pop()))
    needs = (Requirement(line) for line in requires(name) or ())
    pending += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
for module, names in packages_distributions().items():
    if allowed.isdisjoint(map(canonicalize_name, names)) and module not in sys.modules:
        sys.modules[module] = None

from vllm_omni_chatterbox.cli.main import main
sys.exit(main())
"""


def test_the_bare_package_reads_a_book_to_a_server_and_names_the_extra_for_all_else(demo_server, tmp_path):
    def bare(*words):
        return subprocess.run([sys.executable, "-c", BARE, *words], capture_output=True, text=True, cwd=tmp_path)

    (tmp_path / "book.epub").write_bytes(epub({"one.xhtml": "<p>It was 9 pm.</p>"}, {"one.xhtml": "Rain"}))
    assert "nine" in bare("say", "--file", "book.epub", "--model", "demo", "--dry-run").stdout
    assert (
        bare("say", "--file", "book.epub", "-o", "a.m4b", "--server", demo_server.url, "--api-key", KEY).returncode == 0
    )
    for words in ["say", "Hi.", "--model", "demo"], ["serve"]:
        result = bare(*words)
        assert (result.returncode, result.stderr.count("\n"), 'pip install ".[embedded]"' in result.stderr) == (
            1,
            1,
            True,
        )
