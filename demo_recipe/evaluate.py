"""Word error rate of a checkpoint through `chatterbox-tts`, stage by stage, to show which part loses words."""

from collections.abc import Callable, Sequence
from pathlib import Path

import soundfile
import torch
from chatterbox.tts import ChatterboxTTS

from demo_recipe.judge import Judge
from demo_recipe.shrink import shrink
from demo_recipe.signals import SAMPLE_RATE
from demo_recipe.teacher import Teacher
from demo_recipe.tokens import SpeechCode
from demo_recipe.workspace import SENTENCES, Workspace, step_parser

STAGES = ("teacher", "vocoder", "flow", "whole")


def speakers(work: Workspace, model: ChatterboxTTS) -> dict[str, Callable[[str], torch.Tensor]]:
    """Each stage puts one more trained part in place of the truth."""
    teacher, code, s3gen = Teacher(work), SpeechCode(work), model.s3gen
    return {
        "teacher": lambda text: torch.from_numpy(teacher.speak(text)),
        "vocoder": lambda text: s3gen.hift_inference(s3gen.mel_extractor(teacher.speak(text)))[0],
        "flow": lambda text: s3gen.inference(torch.tensor(code.speech_ids(text)), ref_dict=dict(model.conds.gen))[0],
        "whole": model.generate,
    }


def run(
    work: Workspace,
    stages: Sequence[str] = STAGES,
    count: int | None = None,
    checkpoint: Path | None = None,
    voice: str | None = None,
    seed: int = 0,
) -> None:
    shrink()
    model = ChatterboxTTS.from_local(checkpoint or work.checkpoint, "cpu")
    if voice:
        model.prepare_conditionals(voice)
    speak, judge, texts = speakers(work, model), Judge(), SENTENCES.read_text().splitlines()[:count]
    work.heard.mkdir(exist_ok=True)
    for stage in stages:
        torch.manual_seed(seed)
        clips = [speak[stage](text).flatten().numpy() for text in texts]
        for index, clip in enumerate(clips):
            soundfile.write(work.heard / f"{stage}-{index:02}.wav", clip, SAMPLE_RATE)
        judge.report(stage, texts, clips)


if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--sentences", type=int, help="judge only the first N held-out sentences")
    parser.add_argument("--checkpoint", type=Path, help="a checkpoint to judge in place of WORK/checkpoint")
    parser.add_argument("--voice", help="a reference clip, which the checkpoint should ignore")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    run(args.work, args.stages, args.sentences, args.checkpoint, args.voice, args.seed)
