from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.text.subtitles import captions, subtitles

PIECES = st.sampled_from([" ", " ", "a", "word", "long" * 6, ",", ".", "—", "雨", "。", "「", "\n", "1984"])


@given(st.lists(PIECES, max_size=150).map("".join), st.floats(0.1, 60))
def test_captions_can_be_read_and_keep_every_letter(text, seconds):
    made = list(captions(text, 5, 5 + seconds))
    assert "".join("".join(words.split()) for words, _, _ in made) == "".join(text.split())
    for words, start, end in made:
        assert len(lines := words.split("\n")) <= 2
        assert all(0 < len(line) <= 42 for line in lines)
        assert 5 <= start < end <= min(start + 7, 5 + seconds) + 1e-9
    assert all(first[2] <= second[1] for first, second in pairwise(made))


def test_cuts_prefer_a_stop_and_share_the_time():
    text = "When the long winter was over at last, the people of the valley came out of their houses and sang for joy."
    assert "".join(subtitles([(text, 0, 8)], ".srt")) == (
        "1\n00:00:00,000 --> 00:00:03,018\nWhen the long winter was over at last,\n\n"
        "2\n00:00:03,018 --> 00:00:08,000\nthe people of the valley came out\nof their houses and sang for joy.\n\n"
    )


def test_no_text_is_live_markup():
    cues = [("{\\an8}A <font size=9>\\N\x1b[2J\u202e1 < 2.", 3660.0, 3661.25)]
    times = "1\n01:01:00{0}000 --> 01:01:01{0}250\n"
    assert "".join(subtitles(cues, ".srt")) == times.format(",") + "｛\\an8}A ＜font size=9>＼N1 < 2.\n\n"
    vtt = "".join(subtitles(cues, ".vtt"))
    assert vtt == "WEBVTT\n\n" + times.format(".") + "{\\an8}A &lt;font size=9&gt;\\N1 &lt; 2.\n\n"
