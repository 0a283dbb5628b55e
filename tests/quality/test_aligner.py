from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, shared, tone
from vllm_omni_chatterbox.audio.decode import Clip, decode
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.quality.aligner import best_path, load_aligner

TEXT = "And so, my fellow Americans, ask not what your country can do for you, ask what you can do for your country."
WORDS = [f" {word}" for word in TEXT.split()]
# By PocketSphinx 5.1.1's forced alignment.
STARTS = [0.29, 0.63, 0.97, 1.24, 1.63, 3.25, 3.99, 5.37, 5.61, 5.86, 6.42, 6.66, 6.91, 7.05, 8.15, 8.53, 8.82, 9.2]
STARTS += [9.37, 9.63, 9.78, 9.99]


@pytest.fixture(scope="module")
def aligner():
    return load_aligner(True, None)


@pytest.mark.parametrize("times", [1, 3])
def test_real_speech_is_timed_as_another_aligner_times_it_also_past_whispers_30_seconds(aligner, times):
    speech = decode(shared("audio/jfk.flac").read_bytes(), RATE)
    spans = np.array(aligner.spans(Clip(np.tile(speech, times), RATE), WORDS * times, "en"))
    errors = np.abs(spans[:, 0] - np.add.outer(11 * np.arange(times), STARTS).ravel())
    assert errors.mean() < 0.1
    assert np.quantile(errors, 0.95) < 0.25  # the crowd's noise between two copies goes to the next word


@pytest.mark.parametrize(
    ("seconds", "words", "language"),
    [(0.01, WORDS, "en"), (1, [" —", "我", " x" * 300], "zh"), (0.5, [" a"], "no language"), (0, [" a"], "en")],
)
def test_any_words_get_spans_in_order_within_the_audio(aligner, seconds, words, language):
    edges = np.ravel(aligner.spans(Clip(tone(seconds), RATE), words, language))
    assert len(edges) == 2 * len(words)
    assert (np.diff([0, *edges, seconds]) >= 0).all()


@given(st.integers(1, 4), st.integers(1, 6), st.integers(0, 999))
def test_no_path_is_better_than_the_best(rows, columns, seed):
    scores = np.random.default_rng(seed).random((rows, columns))

    def total(starts):
        return sum(row[a : b + 1].sum() for row, a, b in zip(scores, starts, [*starts[1:], columns], strict=True))

    best = max(total([0, *starts]) for starts in combinations_with_replacement(range(columns), rows - 1))
    assert total(best_path(scores)) == pytest.approx(best)


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(CheckpointError, match=f"the aligner {tmp_path}"):
        load_aligner(False, str(tmp_path))
