import pytest

from tests.server.stand_in import standing_in
from tests.support import synthetic_clip
from vllm_omni_chatterbox import VoiceStore
from vllm_omni_chatterbox.cli import voices
from vllm_omni_chatterbox.cli.parser import build_parser

NAME = "Mum’s #1 ❤️"


def run(*words):
    voices.run(build_parser().parse_args(["voices", *map(str, words)]))


@pytest.fixture(params=["folder", "server"])
def where(request, tmp_path, monkeypatch):
    """The flags that lead to the voices in `tmp_path`."""
    if request.param == "folder":
        yield ["--voices-dir", tmp_path]
        return
    with standing_in(api_keys=("key",)) as server:
        monkeypatch.setattr(server.synthesizer.model.voices, "store", VoiceStore(tmp_path))
        yield ["--server", server.url, "--api-key", "key"]


def test_a_voices_life_loses_nothing_of_the_users(where, tmp_path, clips, caplog, monkeypatch):
    caplog.set_level("INFO", "vllm_omni_chatterbox")
    monkeypatch.setattr(voices, "show", (shown := []).append)
    (own := tmp_path / f"{NAME}.wav").write_bytes(clip := synthetic_clip(2))
    run("add", NAME, own, "--language", "German", *where)
    assert "restore" not in caplog.text
    run("add", "mum's #1 ❤", clips[0], *where)
    assert "`voices restore` brings it back" in caplog.text
    run("restore", NAME, *where)
    run(*where)
    assert [line.split("\t")[:2] for line in shown] == [[NAME, "de"]]
    run("delete", "mum's #1 ❤", *where)
    assert "Your own clip of that name stays" in caplog.text
    with pytest.raises(ValueError, match="move it out"):
        run("delete", NAME, *where)
    with pytest.raises(ValueError, match="no saved voice named 'bob'"):
        run("restore", "bob", *where)
    assert (list(tmp_path.iterdir()), own.read_bytes()) == ([own], clip)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("add ada", "voices add NAME CLIP"),
        ("delete ada bob", "voices delete NAME"),
        ("list ada", "voices list$"),
        ("restore ada --language de", "--language"),
        ("--server x --voices-dir y", "not both"),
    ],
)
def test_a_word_that_would_have_no_effect_is_refused(words, cause):
    with pytest.raises(ValueError, match=cause):
        run(*words.split())
