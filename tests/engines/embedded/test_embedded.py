import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import StringIO

import pytest
import torch

from benchmarks.harness import serving
from tests import support
from tests.engines.embedded.both import assert_same_takes, takes
from tests.support import KEY, SENTENCES, assert_same_audio, eventually, metric, synthetic_clip
from vllm_omni_chatterbox import Chatterbox, InvalidRequest, SynthesisError
from vllm_omni_chatterbox.api.backends import open_backend
from vllm_omni_chatterbox.engines.embedded import engine as engine_module
from vllm_omni_chatterbox.engines.embedded.loop import Loop
from vllm_omni_chatterbox.engines.embedded.talker import CACHED_VOICES, Talker
from vllm_omni_chatterbox.model.s3gen.utterance import Utterance
from vllm_omni_chatterbox.runtime.watchdog import watch_for_hangs
from vllm_omni_chatterbox.stages.code2wav import turns


@pytest.fixture(scope="module")
def tts(seeded):
    with Chatterbox(seeded("turbo"), settings={"watermark": False}) as tts:
        yield tts


def engine_of(tts):
    return tts._backend.runtime.engine


def ask(tts, question):
    """On the engine's thread, between two steps."""
    answers = []
    engine_of(tts)._commands.put(lambda loop: answers.append(question(loop)))
    eventually(lambda: answers)
    return answers[0]


def leftovers(loop):
    held = [loop.requests, loop._talker.rows, loop._backlog._received, loop._backlog.order.jobs]
    return sum(map(len, [*held, loop._backlog.order._paused, loop._turns._utterances, loop._turns._under_way]))


def test_original_with_16_bit_weights_sounds_as_on_vllm_omni(demo_server):
    with Chatterbox(server=demo_server.url, api_key=KEY) as remote, Chatterbox("demo") as embedded:
        assert_same_takes(embedded, takes(remote, [None], at_once=True), [None])


def test_both_engines_know_stored_speech_by_the_same_names():
    embedded, omni = (open_backend("demo", engine=name, preset="fast") for name in ("embedded", "omni"))
    ours, theirs = embedded.runtime.engine, omni.runtime.engine
    assert type(ours) is not type(theirs)
    assert (ours.settings, ours.slots, engine_module.LONGEST) == (theirs.settings, theirs.slots, theirs._longest)
    assert embedded.runtime.fingerprint == omni.runtime.fingerprint
    assert embedded.pin(None, "en").keys() == omni.pin(None, "en").keys()


def test_texts_share_their_voices_rows_and_an_old_voice_gives_its_blocks_up(tts, monkeypatch):
    starts, draw = [], Talker._draw
    monkeypatch.setattr(Talker, "_draw", lambda *given: starts.append(int(given[3][0])) or draw(*given))
    clips = [synthetic_clip(6, seed) for seed in range(CACHED_VOICES + 1)]
    first = tts.generate("Hi.", clips[0], seed=0, max_new_tokens=1)
    for clip in clips[:2] + clips[:1] + clips[2:] + clips[1:2]:
        tts.generate("Hello.", clip, seed=0, max_new_tokens=1)
    assert starts == [0, 128, 0, 128, *[0] * (CACHED_VOICES - 1), 0]
    assert_same_audio(tts.generate("Hi.", clips[0], seed=0, max_new_tokens=1).samples, first.samples)


def test_a_short_request_is_lent_a_slot_and_long_ones_wait_for_theirs(tts, monkeypatch):
    sizes, step, engine, model = [], Talker.step, engine_of(tts), tts._backend.runtime.model
    monkeypatch.setattr(Talker, "step", lambda talker: sizes.append(len(talker.rows)) or step(talker))

    async def run(tokens, expected):
        prompt = model.trial_prompt()
        prompt = type(prompt)(**vars(prompt) | {"token_limit": tokens, "expected_tokens": expected, "seed": 0})
        return [chunk async for chunk in engine.run(prompt)]

    async def crowd():
        long = [asyncio.create_task(run(3000, 3000)) for _ in range(engine.slots + 2)]
        while engine.slots not in sizes:
            await asyncio.sleep(0.01)
        assert max(sizes) == engine.slots
        assert await run(5, 5)
        assert not any(task.done() for task in long)
        for task in long:
            task.cancel()
        await asyncio.wait(long)

    tts._wait(crowd())
    assert max(sizes) == engine.slots + 1
    assert ask(tts, leftovers) == 0


@pytest.mark.parametrize("where", ["prompt", "logits", "code2wav"])
def test_a_fault_in_one_row_fails_that_request_alone(tts, monkeypatch, where):
    say = partial(tts.generate, "Hi there.", max_new_tokens=40)
    alone, draw, flow_row = say(seed=1), Talker._draw, Utterance.flow_row

    def drawing(talker, rows, inputs, positions):
        for place, row in enumerate(rows):
            if row.information["seed"] == 13 and where == "prompt":
                raise MemoryError("it is full")
            if row.information["seed"] == 13 and where == "logits" and len(row.tokens) == 9:
                inputs[place] = torch.nan
        return draw(talker, rows, inputs, positions)

    monkeypatch.setattr(Talker, "_draw", drawing)
    monkeypatch.setattr(
        Utterance,
        "flow_row",
        lambda self: (row := flow_row(self))._replace(noise=row.noise * (torch.nan if self._noise.seed == 13 else 1)),
    )
    with ThreadPoolExecutor(2) as pool:
        bad, good = (pool.submit(say, seed=seed) for seed in (13, 1))
    with pytest.raises(
        SynthesisError, match={"prompt": "it is full", "logits": "logits", "code2wav": "samples"}[where]
    ):
        bad.result()
    for take in good.result(), say(seed=1):  # the second takes the blocks that the bad row left
        assert_same_audio(take.samples, alone.samples)
    assert ask(tts, leftovers) == 0


def test_a_file_under_way_stands_back_for_a_new_stream(tts, monkeypatch):
    seeds, advance, is_heard = [], turns.TurnRenderer.advance, threading.Event()

    def crawling(renderer, given):
        renderer._slice_seconds = 0
        seeds.extend(turn.seed for turn in given.values())
        if 2 not in seeds:
            is_heard.wait(0.3)
        return advance(renderer, given)

    whole = tts.generate("Hi there.", seed=1, max_new_tokens=300)
    monkeypatch.setattr(turns.TurnRenderer, "advance", crawling)
    with ThreadPoolExecutor(1) as pool:
        file = pool.submit(tts.generate, "Hi there.", seed=1, max_new_tokens=300)
        eventually(lambda: seeds)
        list(tts.stream("Hi.", seed=2, max_new_tokens=10))
    assert (seeds[0], 2 in seeds, seeds[-1]) == (1, True, 1)
    assert_same_audio(file.result().samples, whole.samples)


def test_ctrl_c_ends_a_stream_and_the_engine_goes_on(tts):
    with pytest.raises(KeyboardInterrupt):
        for _ in tts.stream("Hi there.", seed=1, max_new_tokens=2000):
            signal.raise_signal(signal.SIGINT)
    eventually(lambda: not engine_of(tts).running)
    assert ask(tts, leftovers) == 0
    assert tts.generate("Hi.", max_new_tokens=2).duration


def test_a_conversion_keeps_its_length_and_a_prompt_too_long_is_refused(tts, clips, monkeypatch):
    assert tts.convert(clips[1], clips[0], seed=0).duration == pytest.approx(7.3, abs=0.001)
    monkeypatch.setattr(engine_module, "LONGEST", 20)
    with pytest.raises(InvalidRequest, match="too long"):
        tts.generate(SENTENCES[0], clips[0])


def test_closing_frees_the_weights_and_the_thread_without_the_collector(seeded):
    with Chatterbox(seeded("turbo")) as tts:
        tts.generate("Hi.", max_new_tokens=2)
        thread, parts = (
            engine_of(tts)._thread,
            ask(tts, lambda loop: [loop._talker.transformer, loop._turns.renderer._hift]),
        )
        parts = list(map(weakref.ref, parts))
        gc.disable()
    gc.enable()
    assert (thread.is_alive(), [part() for part in parts]) == (False, [None, None])


@pytest.mark.parametrize(
    ("fault", "told"), [("hang", "the embedded engine made no progress"), ("raise", "failed: KeyError")]
)
def test_an_engine_that_hangs_or_fails_ends_its_requests_and_starts_again(seeded, monkeypatch, fault, told):
    thaw = threading.Event()
    with Chatterbox(seeded("turbo")) as tts, monkeypatch.context() as patch:
        engine = engine_of(tts)
        patch.setattr(Loop, "step", lambda _: thaw.wait() if fault == "hang" else {}["step"])
        patch.setattr(engine_module, "KILLED_SECONDS", 0.01)
        patch.setattr(engine_module, "AT_WORK_SHARE", 0.9)  # this process is not quiet
        tts._loop.start(watch_for_hangs(engine, partial(asyncio.sleep, 0), 0.3))
        with pytest.raises(SynthesisError, match=told):
            tts.generate("Hi.")
        engine.stop()
        patch.undo()
        engine.start()
        thaw.set()
        assert tts.generate("Hi.", max_new_tokens=2).duration


def test_a_lone_segment_hashes_no_weights(tts, tmp_path, monkeypatch):
    monkeypatch.setattr("vllm_omni_chatterbox.runtime.runtime.checkpoint_digest", lambda _: 1 / 0)
    assert tts.make_book(StringIO("Hi there."), tmp_path / "a.wav", max_new_tokens=5).duration
    assert os.listdir(tmp_path) == ["a.wav"]
    with pytest.raises(ZeroDivisionError):
        tts.make_book(StringIO("Hi.\n\nThere."), tmp_path / "a.wav")


@pytest.mark.own_engine
def test_a_start_imports_no_vllm_and_prints_nothing():
    code = """
import sys
from vllm_omni_chatterbox import Chatterbox
tts = Chatterbox("demo", word_timestamps=True, aligner="openai/whisper-tiny")
assert tts.generate("Hello.", word_timestamps=True).words
assert not [name for name in sys.modules if name.partition(".")[0] in ("vllm", "vllm_omni")]
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.own_engine
def test_a_server_unloads_it_and_loads_it_again(seeded, tmp_path):
    flags = ["--model", seeded("turbo"), "--engine", "embedded", "--unload-after", 0.5]
    with (tmp_path / "log").open("wb") as log, serving(flags, stderr=log) as server, support.client(server) as http:
        before = support.speak(http, "Hello.", max_new_tokens=30)
        eventually(lambda: not http.get("/health").json()["loaded"])
        assert_same_audio(support.speak(http, "Hello.", max_new_tokens=30), before)
        assert metric(http, "chatterbox_model_loads_total", 'model="turbo"') >= 2
        assert len(server.processes()) == 1
    assert server.process.returncode == 0
    assert "on the embedded engine (cpu)" in (tmp_path / "log").read_text()
