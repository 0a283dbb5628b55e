"""The examples in the README and the docs as they stand, on the shared server in place of an engine of their own."""

import asyncio
import re
import shlex
import shutil
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from pathlib import Path

import pytest

import vllm_omni_chatterbox
from tests.documents.epubs import epub
from tests.support import KEY, RATE, SPEECH, synthetic_clip
from vllm_omni_chatterbox.audio.decode import decode
from vllm_omni_chatterbox.cli import say
from vllm_omni_chatterbox.cli.parser import build_parser

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def written(before):
    """The new audio files, each of which must hold some."""
    files = [path for path in set(Path().iterdir()) - before if path.suffix in (".wav", ".mp3", ".m4b")]
    assert all(len(decode(path.read_bytes(), RATE)) > RATE / 4 for path in files)
    return {path.name for path in files}


@pytest.fixture
def given(tmp_path, monkeypatch, clips):
    """The files that the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    for name in ("me.wav", "ada.wav"):
        shutil.copy(clips[0], name)
    Path("interview.mp3").write_bytes(synthetic_clip(1))
    Path("book.epub").write_bytes(epub({"one.xhtml": "<h1>Rain</h1><p>It rained all day.</p>"}, {"one.xhtml": "Rain"}))
    return set(Path().iterdir())


# The one with vLLM-Omni's `Omni` needs an engine of its own. test_plugin.py runs it.
@pytest.mark.parametrize(
    "code",
    [code for page in ("README.md", "docs/python.md") for code in blocks(page, "python") if "Omni(" not in code],
    ids=lambda _: "",
)
def test_a_python_example_runs(demo_server, given, monkeypatch, code):
    for name in ("Chatterbox", "AsyncChatterbox"):
        kind = getattr(vllm_omni_chatterbox, name)

        def on_the_server(*_, kind=kind, server=None, api_key=None, **keywords):
            return kind(server=demo_server.url, api_key=KEY, **keywords)

        monkeypatch.setitem(vars(vllm_omni_chatterbox), name, on_the_server)
    played = []
    names = {"play": played.append, "words_from_a_chat_model": iter(["Hello ", "there."])}
    if running := eval(compile(code, "example", "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT), names):
        asyncio.run(running)
    assert written(given) == set(re.findall(r'(?:save\(|make_book\("[^"]+", )"([^"]+)"', code))
    assert bool(played) == ("play(" in code)


def test_the_readmes_commands_run(demo_server, http, given):
    lines = [shlex.split(line, comments=True) for block in blocks("README.md", "sh") for line in block.splitlines()]
    for words in lines:
        if words[:2] == ["./run", "say"]:
            assert say.run(build_parser().parse_args([*words[1:], "--server", demo_server.url, "--api-key", KEY])) == 0
        elif words[:2] == ["./run", "serve"]:
            build_parser().parse_args(words[1:])
        elif words[:1] == ["curl"]:
            flags = dict(zip(words[2::2], words[3::2], strict=True))
            assert words[1].endswith(SPEECH)
            response = http.post(SPEECH, content=flags["-d"], headers=[flags["-H"].split(": ")])
            Path(flags["-o"]).write_bytes(response.content)
    assert written(given) == {words[words.index("-o") + 1] for words in lines if "-o" in words} != set()
