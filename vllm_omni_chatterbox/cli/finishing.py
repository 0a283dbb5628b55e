"""From a recording's takes to the files that `say` leaves, and what it says of them."""

import logging
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.audio.loudness import SILENT, Meter
from vllm_omni_chatterbox.book.dubbing import Misfit, dubbed
from vllm_omni_chatterbox.book.edition import Survey, chapter_tracks, whole_book
from vllm_omni_chatterbox.book.mastering import TRUE_PEAK, calibrate
from vllm_omni_chatterbox.book.takes import Take
from vllm_omni_chatterbox.cli import progress
from vllm_omni_chatterbox.cli.output import Output
from vllm_omni_chatterbox.cli.recording import Recording
from vllm_omni_chatterbox.synthesis.result import Cue
from vllm_omni_chatterbox.text.subtitles import clock, subtitles

logger = logging.getLogger(__name__)

LOUDNESS_TOLERANCE = 1.0


def finish(recording: Recording, output: Output, args: Namespace) -> None:
    book, parts, misfits = recording.book, recording.parts, dict[Misfit, None]()

    def takes(indices: range) -> Iterator[Take]:
        made = recording.takes(indices)
        return dubbed(made, args.max_speed, misfits.setdefault) if args.timed else made

    with progress.finishing(takes, len(parts)) as watched:
        survey = Survey.of(parts, watched("Placing"))
        master = args.loudness and calibrate(watched("Measuring")(range(len(parts))), args.loudness, output.encoding)
        meters = []
        for track in chapter_tracks(book, parts) if output.is_folder else [whole_book(book, parts, survey)]:
            with output.file(track.name) as file:
                meters.append(track.write(file, watched("Writing"), master or output.encoding))
    finish_cues(survey.cues, args.subtitles)
    _report_misfits(misfits, args.max_speed)
    if master:
        _report_levels([meter for meter in meters if meter], args.loudness)
    logger.info("Wrote %s: %.1f s of speech, seed %d", args.output, survey.seconds, recording.seed)


def finish_cues(cues: Sequence[Cue], subtitle_file: Path | None) -> None:
    if doubtful := [f"\n  {clock(cue.start)}  {cue.text}" for cue in cues if cue.verified is False]:
        logger.warning("Listen to these places, where no try matched the text:%s", "".join(doubtful))
    if subtitle_file:
        with replacing(subtitle_file) as file:
            blocks = subtitles(((cue.text, cue.start, cue.end) for cue in cues), subtitle_file.suffix)
            file.writelines(block.encode() for block in blocks)


def _report_misfits(misfits: Iterable[Misfit], max_speed: float) -> None:
    lines = []
    for misfit in misfits:
        faults = [f"{verb} {by:.2f} s late" for verb, by in (("starts", misfit.late), ("ends", misfit.over)) if by]
        lines.append(f"\n  {clock(misfit.slot[0])}  {', '.join(faults)}: {misfit.text}")
    if lines:
        logger.warning("These cues do not fit, even at %g times the speed:%s", max_speed, "".join(lines))


def _report_levels(meters: Sequence[Meter], wanted: float) -> None:
    if not (levels := sorted(meter.loudness for meter in meters if meter.loudness > SILENT)):
        logger.warning("The audio is too short or too quiet to have a loudness")
        return
    peak = max(meter.true_peak for meter in meters)
    span = " to ".join(dict.fromkeys(f"{level:.1f}" for level in (levels[0], levels[-1])))
    logger.info("Loudness %s LUFS, true peak %.1f dB", span, peak)
    if peak >= TRUE_PEAK or abs(levels[len(levels) // 2] - wanted) > LOUDNESS_TOLERANCE:
        logger.warning(
            "That misses %g LUFS under %g dB; try a lower --loudness or a higher --bitrate", wanted, TRUE_PEAK
        )
