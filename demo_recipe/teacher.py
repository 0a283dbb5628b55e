"""Piper, made to give each phoneme one fixed length, so that a text's speech ids follow from the text alone."""

import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download

from demo_recipe.lexicon import OPENING, Lexicon
from demo_recipe.signals import SAMPLE_RATE, TOKEN_SAMPLES
from demo_recipe.workspace import Workspace

REPOSITORY, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
INPUTS = ["input", "input_lengths", "scales"]
DURATION_NODE = "/Ceil_output_0"  # the graph is cut here, to read its durations and to force ours
PIPER_RATE = 22050
FRAMES_PER_TOKEN = 0.04 * PIPER_RATE / 256
SCALES = np.array([0.3, 1.0, 0.0], np.float32)  # acoustic noise, length, duration noise
PAUSE_TOKENS = {OPENING: 2, " ": 1, ",": 4, ".": 5, "?": 5, "!": 5}


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Teacher:
    """The first one in a work folder measures the lengths and writes them to `durations.json`."""

    def __init__(self, work: Workspace) -> None:
        self.lexicon = Lexicon(work)
        self._ids = json.loads(Path(hf_hub_download(REPOSITORY, VOICE + ".json")).read_bytes())["phoneme_id_map"]
        model = onnx.load(hf_hub_download(REPOSITORY, VOICE))
        durations = onnx.helper.make_tensor_value_info(DURATION_NODE, onnx.TensorProto.FLOAT, [1, 1, None])
        model.graph.value_info.append(durations)
        extractor = onnx.utils.Extractor(model)
        if not work.durations.exists():
            table = self._measure(_session(extractor.extract_model(INPUTS, [DURATION_NODE])))
            work.durations.write_text(json.dumps(table, ensure_ascii=False), encoding="utf-8")
        self._durations = json.loads(work.durations.read_bytes())
        self._piper = _session(extractor.extract_model([*INPUTS, DURATION_NODE], ["output"]))

    def speak(self, text: str) -> np.ndarray:
        """24 kHz audio in which every phoneme lasts exactly its number of tokens."""
        phonemes = [phoneme for phoneme, _ in self.lexicon.phonemes(text)]
        shares: list[float] = []
        for phoneme in phonemes:
            row = self._durations[phoneme]
            shares += [frames / sum(row["frames"]) * row["tokens"] for frames in row["frames"]]
        ends = np.round(np.cumsum(shares) * FRAMES_PER_TOKEN)  # rounding the ends keeps errors from adding up
        frames = np.diff([0, *ends, ends[-1] + 2]).astype(np.float32)
        audio = self._piper.run(None, {**self._feed(phonemes), DURATION_NODE: frames[None, None]})[0].ravel()
        return soxr.resample(audio, PIPER_RATE, SAMPLE_RATE)[: round(sum(shares)) * TOKEN_SAMPLES]

    def _feed(self, phonemes: list[str]) -> dict[str, np.ndarray]:
        ids = [i for symbol in "".join(phonemes) for i in (self._ids[symbol][0], 0)] + self._ids["$"]
        return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": SCALES}

    def _measure(self, predictor: onnxruntime.InferenceSession) -> dict[str, dict[str, Any]]:
        """Each phoneme's length in tokens, and how its symbols and their blanks share that length."""
        rng, seen = random.Random(0), defaultdict(list)
        texts = [self.lexicon.sentence(rng, 60) for _ in range(300)]
        # Random sentences can miss a rare phoneme, so each also gets a word of its own.
        examples = {p: word for word, entry in self.lexicon.entries.items() for p in entry["phonemes"]}
        for text in texts + [f"the {word} dog." for word in examples.values()]:
            phonemes = [phoneme for phoneme, _ in self.lexicon.phonemes(text)]
            frames = predictor.run(None, self._feed(phonemes))[0].ravel()
            *parts, _ = np.split(frames, np.cumsum([2 * len(phoneme) for phoneme in phonemes]))
            for phoneme, part in zip(phonemes, parts, strict=True):
                seen[phoneme].append(part)
        table = {}
        for phoneme in sorted(seen):
            mean = np.mean(seen[phoneme], axis=0)
            tokens = PAUSE_TOKENS.get(phoneme, max(2, round(mean.sum() / FRAMES_PER_TOKEN)))
            table[phoneme] = {"tokens": tokens, "frames": mean.round(2).tolist()}
        return table
