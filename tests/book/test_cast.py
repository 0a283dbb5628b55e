import pytest

from vllm_omni_chatterbox.book.cast import Cast


@pytest.fixture
def path(tmp_path):
    (tmp_path / "bob.wav").touch()
    return tmp_path / "cast.csv"


@pytest.mark.parametrize(
    "saved",
    [
        b'{"Old Alice": "ada", "BOB": "bob.wav"}',
        b"Old Alice,ada\nBob,./bob.wav\n",
        b"old alice = ada\n\nbob = bob.wav",
        b"Old Alice: ada\rBob: bob.wav",
        "My cast;\r\n;\r\nCharacter;Voice\r\nOld Alice;ada\r\nBob;bob.wav\r\n".encode("utf-8-sig"),
        "VOICE\tNAME\nada\tOld Alice\nbob.wav\tBob\n".encode("utf-16"),
    ],
)
def test_a_cast_however_it_was_saved(path, saved):
    path.write_bytes(saved)
    assert Cast.read(path).voices == {"old alice": "ada", "bob": path.with_name("bob.wav")}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("Alice,ada\nalice,eve", "two voices"),
        ("Alice,ada\nBob", "row of 'Bob'"),
        ("Alice,clips/ada.wav", "does not exist"),
        ('{"Alice": 3}', "names and voices"),
        ('{"Alice"', "not valid JSON"),
        ("Alice", "names no one"),
    ],
)
def test_refusals_name_the_cause(path, saved, cause):
    path.write_text(saved)
    with pytest.raises(ValueError, match=cause):
        Cast.read(path)
