import pytest

from vllm_omni_chatterbox.book.cast import Cast
from vllm_omni_chatterbox.documents.contents import Book, Chapter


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
        b",Name,Voice,Notes\n,Old Alice,ada,kind\n,Bob,bob.wav,",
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
        ('{"Alice": 3}', "a name and its voice"),
        ('{"Alice": " "}', "no voice"),
        ("{}", "names no one"),
        ('{"Alice"', "not valid JSON"),
        ("Alice", "two columns"),
    ],
)
def test_refusals_name_the_cause(path, saved, cause):
    path.write_text(saved)
    with pytest.raises(ValueError, match=cause):
        Cast.read(path)


def tagged(text, names, **options):
    cast = Cast(dict.fromkeys(names, "ada"))
    return cast.tagged(Book([Chapter("", text)]), **options).chapters[0].text.split()


@pytest.mark.parametrize("names", [["alice"], ["narrator", "alice"]])
def test_a_cast_whose_names_never_occur_is_refused(names):
    with pytest.raises(ValueError, match="none of the cast's names .'alice'."):
        tagged("Alice said hello. [voice:bob] Hi.", names)


def test_a_name_that_says_nothing_is_reported(caplog):
    assert tagged("**Mum ❤️:** Hi.", ["mum ❤", "bob", "narrator"], dialogue_voice="eve") == ["[voice:Mum", "❤️]", "Hi."]
    assert [message.split()[-1] for message in caplog.messages] == ["'bob'", "nothing"]


def test_the_dialogues_voice_may_be_a_name_of_the_cast_and_subtitles_keep_their_times():
    book = Book([Chapter("", "", (("He ran.", (0, 1)), ('"Stop!"', (1, 2))))])
    (chapter,) = Cast({"hero": "ada"}).tagged(book, dialogue_voice="Hero").chapters
    assert chapter.timed == (("He ran.", (0, 1)), ('[voice:Hero] "Stop!" [/voice] ', (1, 2)))


@pytest.mark.parametrize("name", [" ", "a]b"])
def test_a_dialogue_voice_that_no_tag_can_hold_is_refused(name):
    with pytest.raises(ValueError, match="no name"):
        tagged('"Hi."', [], dialogue_voice=name)
