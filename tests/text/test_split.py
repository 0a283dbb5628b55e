import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.text.layout import CONTINUES
from vllm_omni_chatterbox.text.live import LiveSplitter
from vllm_omni_chatterbox.text.split import BUDGET, LEAST, split, weigh

WORDS = [
    "the",
    "ferry",
    "Dr.",
    "Okafor",
    "left.",
    "Why?",
    "so,",
    '"Wait."',
    "3.50",
    "[laugh]",
    "火车出发。",
    "है।",
    "\n",
]
PROSE = st.lists(st.sampled_from(WORDS), max_size=400).map(" ".join)


def pieces(text, language="en", **options):
    return [piece.strip() for piece in split(text, language, **options)]


@given(PROSE | st.text(max_size=900), st.integers(60, 400), st.booleans())
def test_nothing_is_lost_reordered_or_over_budget(text, budget, each_sentence):
    cut = list(split(text, "en", budget=budget, each_sentence=each_sentence))
    assert "".join(cut) == text
    assert all(0 < weigh(piece) <= budget for piece in cut)


@given(PROSE)
def test_no_word_is_cut_and_no_piece_is_tiny(text):
    cut = list(split(text, "en"))
    assert [word for piece in cut for word in piece.split()] == text.split()
    assert len(cut) < 2 or min(map(weigh, cut)) >= LEAST


@pytest.mark.parametrize(
    "sentence",
    ["The ferry leaves the north pier at dawn. ", "火车八点出发。", "ट्रेन आठ बजे जाती है। ", "متى يغادر القطار؟ "],
)
def test_long_text_in_any_script_is_cut_at_its_own_stops(sentence):
    cut = pieces(sentence * 60)
    assert len(cut) > 3
    assert all(piece.endswith(sentence.strip()) and weigh(piece) <= BUDGET for piece in cut)


def test_a_long_quotation_is_still_cut_at_its_stops():
    assert all(piece.rstrip('"').endswith(".") for piece in pieces('"' + "We go on and on, and on. " * 40 + 'Yes."'))


def test_a_long_sentence_is_cut_at_clauses_then_at_words():
    assert all(piece.endswith(",") for piece in pieces("and then we walked along the shore, " * 20))
    assert set(" ".join(pieces("onward " * 100)).split()) == {"onward"}


@pytest.mark.parametrize(
    "sentences",
    [["Dr. Okafor paid $3.50 at 9 a.m. on Elm St.", "It rained."], ['She said, "Wait."', "Then she went away."]],
)
def test_sentences(sentences):
    assert pieces(" ".join(sentences), each_sentence=True) == sentences


@given(PROSE, st.data())
def test_live_text_loses_nothing_and_holds_little_back(text, data):
    splitter, released, position = LiveSplitter("en"), "", 0
    while position < len(text):
        size = data.draw(st.integers(1, 30))
        released += splitter.feed(text[position : position + size]) + (splitter.pause() if size == 7 else "")
        position += size
        assert weigh(text[len(released) : position]) <= 2 * BUDGET
    assert (released + splitter.finish()).replace(CONTINUES, "") == text


def test_live_text_starts_at_the_first_sentence_or_long_clause():
    splitter = LiveSplitter("en")
    fed = [splitter.feed(piece) for piece in ("We met Dr.", " Okafor", " at 3.", "50 today.", " Then")]
    assert fed == ["", "", "", "", "We met Dr. Okafor at 3.50 today. "]
    assert splitter.feed(" he left.") == ""
    assert splitter.pause() == "Then he left."

    clause = "When the ferry finally left the north pier early that morning, "
    assert LiveSplitter("en").feed(clause + "we") == clause
    assert LiveSplitter("en").feed("Well, we") == ""
