"""An evaluation as one HTML file, with its worst clips to listen to."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import torch
from PIL import Image, ImageOps

from vllm_omni_chatterbox.audio.decode import decode
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.model.speaker.features import log_mel
from vllm_omni_chatterbox.quality.evaluation import ScoredTake, summarise

WORST_CLIPS = 8
SHOWN_RANGE = 9  # of the natural logarithm, below the loudest bin
STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } td, th { padding: .3rem 1rem .3rem 0; text-align: left }
article { display: grid; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); gap: 1rem;
  padding: 1rem 0; border-top: 1px solid #8884 }
p { margin: 0 0 .4rem } img { width: 100%; height: 7rem; border-radius: .4rem } audio { width: 100% }
"""


def render(title: str, settings: Mapping[str, Sequence[ScoredTake]], language: str) -> str:
    body = [f"<h1>{escape(title)}</h1><table>"]
    for number, row in enumerate(summary_rows(settings, language)):
        cell = "td" if number else "th"
        body.append("<tr>" + "".join(f"<{cell}>{escape(value)}</{cell}>" for value in row) + "</tr>")
    body.append("</table>")
    for name, takes in settings.items():
        worst = sorted(takes, key=lambda take: (not take.ran_away, -take.score.rate))[:WORST_CLIPS]
        body += [f"<h2>Worst clips: {escape(name)}</h2>", *map(_clip, worst)]
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
    return f"<!doctype html>{head}<style>{STYLE}</style>" + "\n".join(body)


def summary_rows(settings: Mapping[str, Sequence[ScoredTake]], language: str) -> list[list[str]]:
    summaries = {name: summarise(takes, language) for name, takes in settings.items()}
    rows = [["setting", next(iter(summaries.values()))["metric"], "by seed", "similarity", "runaways"]]
    for name, summary in summaries.items():
        by_seed = ", ".join(f"{rate:.1%}" for rate in summary["error_rate_by_seed"].values())
        alike = "-" if summary["speaker_similarity"] is None else f"{summary['speaker_similarity']:.3f}"
        rows.append([name, f"{summary['error_rate']:.1%}", by_seed, alike, f"{summary['runaways']}/{summary['clips']}"])
    return rows


def _clip(take: ScoredTake) -> str:
    facts = f"{take.score.errors} wrong of {take.score.length}, seed {take.seed}" + ", ran away" * take.ran_away
    return (
        f'<article><div><p dir="auto"><b>Text</b> {escape(take.text)}</p>'
        f'<p dir="auto"><b>Heard</b> {escape(take.transcript)}</p><p><small>{facts}</small></p>'
        f'<audio controls src="{_data_url("audio/mpeg", take.mp3)}"></audio></div>'
        f'<img alt="Spectrogram" src="{_data_url("image/png", _spectrogram(take.mp3))}"></article>'
    )


def _spectrogram(mp3: bytes) -> bytes:
    mel = log_mel(torch.tensor(decode(mp3, SAMPLE_RATE, None))).T.flip(0).numpy()
    shades = (255 * (1 + (mel - mel.max()) / SHOWN_RANGE).clip(0, 1)).astype(np.uint8)
    ImageOps.colorize(Image.fromarray(shades), "#100c24", "#ffe9a8", "#c2417a").save(file := io.BytesIO(), "png")
    return file.getvalue()


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
