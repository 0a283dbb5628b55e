import numpy as np
import pytest

from tests.support import RATE, tone
from vllm_omni_chatterbox.audio.stretch import Stretcher
from vllm_omni_chatterbox.synthesis.timeline import Opening, Timeline


@pytest.mark.parametrize("speed", [0.25, 0.7, 1.3, 4])
def test_a_long_pause_goes_round_the_stretcher_and_lasts_as_long_as_it_says(speed, monkeypatch):
    fed, feed = [], Stretcher.feed
    monkeypatch.setattr(Stretcher, "feed", lambda self, block: fed.append(len(block)) or feed(self, block))
    timeline = Timeline(cues := [], speed)
    events = [Opening("One.", 0), tone(1), Opening("Two.", 60.5), tone(1)]
    samples = np.concatenate([*(block for event in events for block in timeline.add(event)), *timeline.finish()])
    assert sum(fed) <= (2 + 3 * speed) * RATE
    assert len(samples) == pytest.approx((60.5 + 2 / speed) * RATE, abs=2)
    assert cues[1].start == pytest.approx(60.5 + 1 / speed, abs=1e-3)
    loud = np.flatnonzero(np.abs(samples) > 0.05) / RATE
    gap = np.diff(loud).argmax()
    assert loud[gap : gap + 2] == pytest.approx(
        [cues[0].end, cues[1].start], abs=0.05 / min(speed, 0.5)
    )  # atempo's window
