"""Which requests code2wav serves next. It has no clock and no engine, and is the same on a CPU and a GPU.

1. Listeners must not run dry. Time is set aside for the next turn of each, and what is left over is spare.
2. Spare time goes to requests in a fair order, short ones first. A long one must leave some for the next short one.
3. When too little is spare for a batch, the listeners are served by their deadlines.
4. Only so many long texts play at once as the machine can keep up with. Others wait to begin.
5. A short request that has only long ones beside it waits for no longer than it takes.
"""

import math
from collections import deque
from dataclasses import dataclass
from statistics import median_low

from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND
from vllm_omni_chatterbox.model.s3gen.shapes import FLOW_OVERHEAD
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.job import TOKEN_WORK, Job, chunk_work

MARGIN = 1.3  # on every estimate of time
LEAD_SECONDS = 0.12  # for a chunk's way to its listener
WORTH_A_BATCH = 4  # times the overhead of one
COMMON_CHUNK_TOKENS = 100
LONGEST_WAIT_SECONDS = 45  # to begin; proxies commonly give up after 60
MOST_PAUSED = 6  # batches; each keeps its activations in memory

Deadlines = dict[Job, float]  # the earliest first


@dataclass(eq=False)
class Batch:
    jobs: list[Job]
    work: int
    spent: float = 0  # seconds so far


class Order:
    """Put each request's `Job` into `jobs`. Run each batch that `choose` returns, and then call `ran`."""

    def __init__(self, settings: Settings, voice_tokens: int, *, shares_processor: bool) -> None:
        """With `shares_processor`, the talker works only while code2wav does not, as on a CPU."""
        self._settings, self._voice_tokens, self._shares_processor = settings, voice_tokens, shares_processor
        self._overhead = 0 if shares_processor else FLOW_OVERHEAD  # the work of a batch, whatever it holds
        self._paces = deque([0.0], maxlen=9)  # seconds for a unit of work; the zero outvotes the first, cold batch
        self._pace = 0.0
        self._paused: list[Batch] = []
        self.jobs: dict[str, Job] = {}

    def choose(self, now: float) -> Batch | None:
        """The next batch, or a paused one to go on with. None means to wait for the talker."""
        chosen = self._by_the_rules(now) if self._settings.deadline_order else self._as_they_came()
        if not chosen:
            return None
        paused_in = {job: batch for batch in self._paused for job in batch.jobs}
        if chosen[0] in paused_in or len(self._paused) >= MOST_PAUSED:
            return paused_in.get(chosen[0], self._paused[-1])
        chosen = [job for job in chosen if job not in paused_in]
        for job in chosen:
            job.is_under_way = True
        rounds = max(len(job.chunks) for job in chosen)
        return Batch(chosen, rounds * self._overhead + sum(job.work for job in chosen))

    def ran(self, batch: Batch, seconds: float, now: float, *, paused: bool) -> None:
        """`batch` has had `seconds` more, until `now`. Unless it is paused, its audio has left."""
        batch.spent += seconds
        self._paused = [other for other in self._paused if other is not batch] + [batch] * paused
        if not paused:
            for job in batch.jobs:
                job.end_turn(now)
            self._paces.append(batch.spent / batch.work)
            self._pace = median_low(self._paces)

    def remove(self, name: str) -> None:
        job = self.jobs.pop(name, None)
        for batch in self._paused:
            batch.jobs = [other for other in batch.jobs if other is not job]
        self._paused = [batch for batch in self._paused if batch.jobs]

    def _as_they_came(self) -> list[Job]:
        chosen, frames = list[Job](), 0
        for job in self.jobs.values():
            if job.is_ripe(can_wait=False):
                if (frames := frames + job.frames) > self._settings.max_batch_frames and chosen:
                    break
                chosen.append(job)
        return chosen

    def _by_the_rules(self, now: float) -> list[Job]:
        deadlines, places = self._listeners(now)
        short = [job for job in self.jobs.values() if not job.is_long]
        is_overdue = len(short) == 1 and now > short[0].since + self._seconds(self._overhead + short[0].work)
        if is_overdue and short[0].is_ripe(can_wait=short[0] in deadlines):
            return short
        if is_overdue and self._shares_processor and now < short[0].place_in_line(self._patience()):
            return []  # the talker goes first, but not for ever: the tokens may be lost
        # A batch on a GPU cannot be paused, so long work goes in smaller ones, and more so if a short request is near.
        long_frames = self._settings.max_batch_frames * (3 if all(job.has_ended for job in short) else 1) // 4
        spare = self._spare(deadlines, now)
        chosen, ran_out = self._in_fair_order(deadlines, min(spare, default=math.inf), places, long_frames, now)
        if ran_out and sum(job.work for job in chosen) <= WORTH_A_BATCH * self._overhead:
            return self._by_deadline(deadlines, spare, long_frames, now) or chosen
        return chosen

    def _listeners(self, now: float) -> tuple[Deadlines, float]:
        """The jobs whose listeners we keep from running dry, and for how many more long texts there is time."""
        seconds = self._seconds(chunk_work(self._voice_tokens, COMMON_CHUNK_TOKENS))
        seconds *= 1 + self._overhead / self._settings.max_batch_frames + self._shares_processor
        most = int(COMMON_CHUNK_TOKENS / TOKENS_PER_SECOND / seconds) if seconds else len(self.jobs)
        if not most:  # not even one could be kept, so nobody waits for that
            return {}, math.inf
        due = [(at, job) for job in self.jobs.values() if (at := job.playback.deadline(now)) is not None]
        due.sort(key=lambda each: each[0])
        texts = set(sorted({job.text_began for _, job in due if job.is_long})[:most])
        return {job: at for at, job in due if not job.is_long or job.text_began in texts}, most - len(texts)

    def _spare(self, deadlines: Deadlines, now: float) -> list[float]:
        """For each listener, the seconds left over if it and all before it were served from now on."""
        spare, owed, per_frame = [], float(self._overhead), self._overhead / self._settings.max_batch_frames
        for job, at in deadlines.items():
            talking = job.owed if self._shares_processor and not job.chunks else 0  # it takes about as long
            owed += job.owed + talking + per_frame * job.frames * (len(job.chunks) or 1)
            spare.append(at - now - LEAD_SECONDS - self._seconds(owed))
        return spare

    def _in_fair_order(
        self, deadlines: Deadlines, spare: float, places: float, long_frames: int, now: float
    ) -> tuple[list[Job], bool]:
        """The jobs that `spare` seconds pay for, and whether those ran out."""
        patience = self._patience()
        chosen, frames, work, talker_goes_first = list[Job](), 0, self._overhead, False
        promised, shortest_turn = 0, math.inf  # the work of new streams' next turns, and when the first of them is due
        for job in sorted(self.jobs.values(), key=lambda job: job.place_in_line(patience)):
            takes_a_place = job.is_long and job.is_new_stream
            if takes_a_place and places < 1 and now < job.since + LONGEST_WAIT_SECONDS:
                continue
            if not job.is_ripe(can_wait=job in deadlines):
                talker_goes_first |= self._shares_processor and not job.is_later
                continue
            if talker_goes_first and now < job.place_in_line(patience):
                break
            most_frames = long_frames if job.is_later else self._settings.max_batch_frames
            if chosen and (frames + job.frames > most_frames or self._would_hold_up(chosen[0], job)):
                break
            if self._seconds(work + promised + job.work + TOKEN_WORK * job.size) > spare:
                return chosen, True
            if job.is_new_stream and (job.is_long or not job.ends_with_its_turn):
                promised += job.work_after_first_turn()
                shortest_turn = min(shortest_turn, job.turn_seconds())
                if chosen and self._seconds(self._overhead + promised) > shortest_turn - LEAD_SECONDS:
                    break
            chosen.append(job)
            frames, work, places = frames + job.frames, work + job.work, places - takes_a_place
        return chosen, spare <= 0

    def _by_deadline(self, deadlines: Deadlines, spare: list[float], long_frames: int, now: float) -> list[Job]:
        """The listeners in their order, for as long as the batch ends in time for all before them."""
        urgent = max((place + 1 for place, seconds in enumerate(spare) if seconds <= 0), default=0)
        soon = self._seconds(WORTH_A_BATCH * self._overhead)  # a listener due by then would need a batch of its own
        chosen, frames, work, passed_over, longest = list[Job](), 0, self._overhead, self._overhead, math.inf
        for place, (job, at) in enumerate(deadlines.items()):
            if not (job.chunks if spare[place] <= soon else job.is_ripe(can_wait=True)):
                passed_over += job.work
                if spare[place] > 0:
                    longest = min(longest, at - now - LEAD_SECONDS - self._seconds(passed_over))
                elif self._shares_processor:  # it is the talker that must hurry
                    break
                continue
            frames, work = frames + job.frames, work + job.work
            most_frames = self._settings.max_batch_frames if place < urgent else long_frames
            if (chosen and frames > most_frames) or self._seconds(work) > longest:
                break
            chosen.append(job)
            if at - now > self._seconds(work):  # otherwise it is late anyway, and a small batch would make more so
                longest = min(longest, at - now)
        return chosen

    def _would_hold_up(self, first: Job, other: Job) -> bool:
        """If it joined `first`'s batch. Without an overhead to share, a listener need not wait for any file."""
        return other.size > 4 * first.size or (first.is_stream and not other.is_stream and not self._overhead)

    def _patience(self) -> float:
        """Seconds for each token: twice what a request would take if all shared the time equally."""
        return 2 * len(self.jobs) * self._pace * TOKEN_WORK

    def _seconds(self, work: float) -> float:
        return MARGIN * self._pace * work
