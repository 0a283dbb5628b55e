"""`eval`: speak sentences, transcribe them, and compare settings."""

import asyncio
import json
import logging
from argparse import Namespace
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from itertools import product

from vllm_omni_chatterbox.audio.decode import Clip
from vllm_omni_chatterbox.audio.encode import encode
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.cli.arguments import DEFAULT_RECOGNIZER
from vllm_omni_chatterbox.cli.local import open_model
from vllm_omni_chatterbox.cli.output import check_writable
from vllm_omni_chatterbox.cli.readers import Speak, reader_for
from vllm_omni_chatterbox.quality.evaluation import Take, similarity, summarise
from vllm_omni_chatterbox.quality.items import DEFAULT_SENTENCES, Item, read_items
from vllm_omni_chatterbox.quality.recognizers import open_recognizer
from vllm_omni_chatterbox.quality.report import render, summary_rows
from vllm_omni_chatterbox.quality.scoring import score
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.request.seeds import derive_seed
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.result import TOKEN_LIMIT_WARNING, Audio

logger = logging.getLogger(__name__)

Judge = Callable[[Item, int, Audio], Take]


def run(args: Namespace) -> None:
    items = read_items(args.sentences or DEFAULT_SENTENCES)[: args.limit]
    options = Options.parse({name: getattr(args, name) for name in Options.flags()})
    for path in (args.json, args.html):
        check_writable(path)
    if args.server and args.presets:
        raise ValueError("--presets needs engines of its own; a server has the preset that it was started with")
    presets = ["server"] if args.server else args.presets or [args.preset]
    readers = {preset: reader_for(Namespace(**vars(args) | {"preset": preset}), options) for preset in presets}
    language, judge_name = readers[presets[0]].language, args.judge or args.recognizer or DEFAULT_RECOGNIZER
    judge = _judge(args, judge_name, language)

    results: dict[str, list[Take]] = {}
    for preset, reader in readers.items():
        with reader.open() as (speak, _):
            results |= asyncio.run(_speak_modes(args, preset, items, options, speak, judge))
    settings = {
        name: summarise(takes, language) | {"takes": [take.as_json() for take in takes]}
        for name, takes in results.items()
    }
    facts = {"model": args.server or args.model, "judge": judge_name, "language": language, "settings": settings}
    args.json.write_text(json.dumps(facts, indent=2, ensure_ascii=False), encoding="utf-8")
    args.html.write_text(render(f"Chatterbox, as heard by {judge_name}", results, language), encoding="utf-8")
    rows = summary_rows(results, language)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        terminal.show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    logger.info("Wrote %s and %s", args.json, args.html)


async def _speak_modes(
    args: Namespace, preset: str, items: Sequence[Item], options: Options, speak: Speak, judge: Judge
) -> dict[str, list[Take]]:
    async def job(index: int, seed: int, stream: bool) -> AsyncGenerator[tuple[Item, int, Audio], None]:
        item, seeded = items[index], options.model_copy(update={"seed": derive_seed(seed, index)})
        yield item, seed, await (await speak(item.text, seeded, stream, item.clip)).whole()

    results: dict[str, list[Take]] = {}
    places = list(product(range(len(items)), args.seeds or [options.seed or 0]))
    for mode in args.modes:
        takes = results[f"{preset}, {mode}"] = []
        logger.info("Speaking %d clips: %s, %s", len(places), preset, mode)
        # In rounds, so that the recogniser does not thin out the load that the engine is meant to be under.
        for start in range(0, len(places), size := 4 * args.concurrency):
            jobs = from_iterable(job(index, seed, mode == "streamed") for index, seed in places[start : start + size])
            async with aclosing(in_order(jobs, args.concurrency)) as finished:
                spoken = [result async for result in finished]
            takes += [await asyncio.to_thread(judge, *result) for result in spoken]
    return results


def _judge(args: Namespace, name: str, language: str) -> Judge:
    recognizer = open_recognizer(name)
    # The speaker encoder is the model's, and the demo's is random.
    model = open_model(args, demo_if_unavailable=True) if args.model or not args.server else None
    encoder = Weights(model.checkpoint).voice_encoder() if model and not model.checkpoint.is_demo else None

    def judge(item: Item, seed: int, audio: Audio) -> Take:
        clip, alike = Clip(audio.samples, audio.sample_rate), None
        if model and encoder:
            reference = model.voices.find(item.clip or model.voices.path_or_name(args.voice))
            alike = similarity(encoder, clip, reference.voice.speaker)
        heard = recognizer.transcribe(clip, language)
        ran_away = any(warning.startswith(TOKEN_LIMIT_WARNING) for warning in audio.warnings)
        mp3 = encode(audio.samples, "mp3", audio.sample_rate)
        return Take(item.text, seed, heard, score(item.text, heard, language), audio.duration, ran_away, alike, mp3)

    return judge
