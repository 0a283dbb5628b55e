"""Holds the talker's loop to ordinary steps, at start-up, on every shape of batch that has a graph.

Made-up requests run twice through the real runner: with the loop, and then a token a step on the same tokens. Both
ways replay the same kernels on the same input, so each row's logits must agree at every pass, almost to the bit.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from vllm import SamplingParams
from vllm.v1.core.sched.output import SchedulerOutput
from vllm_omni.core.sched.output import OmniNewRequestData

from vllm_omni_chatterbox.engines.omni.talker.runner import LOOP
from vllm_omni_chatterbox.model.constants import END_OF_SPEECH, SPEAKER_SIZE
from vllm_omni_chatterbox.model.left_out import leave_out
from vllm_omni_chatterbox.settings import Settings

TOLERANCE = 1e-4  # of a row's logits, relative to their spread
# Short prompts, where one key more or less weighs most. Their lengths differ, so that some rows cross a block's end.
VOICE_TOKENS, SHORTEST_TEXT, TEXT_LENGTHS = 4, 2, 7
STEPS = 2  # the first holds a prompt, and the second does not
CONTROLS = {"temperature": 1.0, "repetition_penalty": 1.0, "top_k": 0, "min_p": 0.0, "top_p": 1.0, "cfg_weight": 0.5}

Draws = dict[int, list[tuple[int, torch.Tensor]]]  # each request's tokens, with the logits that they came from


def check_loop_or_overlap_steps(worker: Any) -> None:
    """Call it last in a worker's warm-up. Without the loop, vLLM's overlapped steps are the next fastest way."""
    runner = worker.model_runner
    if runner.use_async_scheduling or Settings.of_stage(worker.model_config).tokens_per_step == 1:
        return
    try:
        check_loop(runner)
    except Exception as error:
        runner.uses_loop = False
        leave_out(LOOP, f"{type(error).__name__}: {error}")
        runner.overlap_steps()


@torch.inference_mode()
def check_loop(runner: Any) -> float:
    """Returns the largest error of a row, or raises. It overwrites the KV cache, so no request may be under way."""
    worst = 0.0
    for rows in _batch_sizes(runner):
        looped = _Trial(runner, rows).with_loop()
        stepped = _Trial(runner, rows).by_steps(looped)
        ours, plain = (torch.stack([logits for row in range(rows) for _, logits in d[row]]) for d in (looped, stepped))
        ours, plain = (logits - logits.mean(-1, keepdim=True) for logits in (ours, plain))
        errors = (ours - plain).norm(dim=-1) / plain.norm(dim=-1).clamp(min=1e-12)
        if not (error := float(errors.max())) <= TOLERANCE:
            raise ArithmeticError(f"in a batch of {rows}, the loop's logits differ from a step's by {error:.1e}")
        worst = max(worst, error)
    return worst


def _batch_sizes(runner: Any) -> list[int]:
    """The fullest batch, and for each graph the one that it pads the most."""
    room = (runner.kv_cache_config.num_blocks - 1) // _blocks_for_a_request(runner)
    most = min(runner.scheduler_config.max_num_seqs, room)
    graphs = [shape.num_tokens for _, shapes in runner.cudagraph_dispatcher.get_capture_descs() for shape in shapes]
    return sorted({1, most, *(rows + 1 for rows in graphs if rows < most)})


def _blocks_for_a_request(runner: Any) -> int:
    prompt = _prompt_length(runner, TEXT_LENGTHS - 1)
    tokens = prompt + STEPS * Settings.of_stage(runner.model_config).tokens_per_step
    return -(-tokens // runner.cache_config.block_size)


def _prompt_length(runner: Any, row: int) -> int:
    embeddings = runner.model.embeddings
    return embeddings.count_voice_rows(VOICE_TOKENS) + SHORTEST_TEXT + row % TEXT_LENGTHS + embeddings.start_rows


class _Trial:
    """Plays the scheduler's part for one batch. Trials of one size have the same requests."""

    def __init__(self, runner: Any, rows: int) -> None:
        self._runner, self._rows = runner, {f"check-{uuid.uuid4().hex}": row for row in range(rows)}
        self._cached = dict.fromkeys(self._rows, 0)
        self._draws: Draws = {row: [] for row in range(rows)}

    def with_loop(self) -> Draws:
        def draw(tokens: list[torch.Tensor], logits: list[torch.Tensor], rows: list[int]) -> None:
            self._runner.loop(tokens, logits)

        return self._run(STEPS, draw)

    def by_steps(self, script: Draws) -> Draws:
        def draw(tokens: list[torch.Tensor], logits: list[torch.Tensor], rows: list[int]) -> None:
            tokens[0] = tokens[0].new_tensor([script[row][len(self._draws[row])][0] for row in rows])

        return self._run(len(script[0]), draw)

    def _run(self, steps: int, draw: Callable[..., None]) -> Draws:
        def more_tokens(first_logits: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
            if not self._runner.every_row_gave_a_token():
                return first
            requests = self._runner.input_batch.req_ids
            tokens, logits = [first[:, 0]], [first_logits.clone()]
            draw(tokens, logits, [self._rows[request] for request in requests])
            drawn, on_host = torch.stack(tokens, dim=1), torch.stack(logits, dim=1)[..., :END_OF_SPEECH].cpu()
            for request, row_tokens, row_logits in zip(requests, drawn.tolist(), on_host, strict=True):
                self._draws[self._rows[request]] += zip(row_tokens, row_logits, strict=True)
                self._cached[request] += len(row_tokens) - 1
            return drawn

        with self._drawing_with(more_tokens):
            last = dict.fromkeys(self._rows, 1) | {next(iter(self._rows)): 2}
            self._prefill({name: _prompt_length(self._runner, row) - last[name] for name, row in self._rows.items()})
            self._step(last)
            for _ in range(steps - 1):
                self._step(dict.fromkeys(self._rows, 1))
        return self._draws

    @contextmanager
    def _drawing_with(self, more_tokens: Callable[..., torch.Tensor]) -> Iterator[None]:
        self._runner.more_tokens = more_tokens
        try:
            yield
        finally:
            del self._runner.more_tokens
            ending = SchedulerOutput.make_empty()
            ending.finished_req_ids = set(self._rows)
            self._runner.execute_model(ending)

    def _prefill(self, lengths: dict[str, int]) -> None:
        while any(self._cached[name] < length for name, length in lengths.items()):
            step, budget = {}, self._runner.scheduler_config.max_num_batched_tokens
            for name, length in lengths.items():
                if count := min(budget, length - self._cached[name]):
                    step[name], budget = count, budget - count
            self._step(step)

    def _step(self, counts: dict[str, int]) -> None:
        step = SchedulerOutput.make_empty()
        step.num_scheduled_tokens, step.total_num_scheduled_tokens = counts, sum(counts.values())
        step.num_common_prefix_blocks, known = [0], step.scheduled_cached_reqs
        for name, count in counts.items():
            if cached := self._cached[name]:
                known.req_ids.append(name)
                known.new_block_ids.append(None)
                known.num_computed_tokens.append(cached)
                known.num_output_tokens.append(len(self._draws[self._rows[name]]))
            else:
                step.scheduled_new_reqs.append(self._request(name))
            self._cached[name] += count
        self._runner.execute_model(step)
        self._runner.sample_tokens(None)

    def _request(self, name: str) -> OmniNewRequestData:
        row, blocks = self._rows[name], _blocks_for_a_request(self._runner)
        # Each size of batch has other prompts, so a key that the loop failed to store is not there from before.
        random = torch.Generator("cpu").manual_seed(len(self._rows) ** 2 + row)
        ids = torch.randint(100, (_prompt_length(self._runner, row),), generator=random, device="cpu")
        speaker = torch.randn(SPEAKER_SIZE, generator=random, dtype=torch.float32, device="cpu") / SPEAKER_SIZE**0.5
        voice = {"speaker_vector": speaker, "talker_tokens": ids[:VOICE_TOKENS], "exaggeration": 0.5}
        return OmniNewRequestData(
            req_id=name,
            prompt_token_ids=ids.tolist(),
            mm_features=[],
            sampling_params=SamplingParams(),
            pooling_params=None,
            block_ids=(list(range(1 + row * blocks, 1 + (row + 1) * blocks)),),  # block 0 is for padding
            num_computed_tokens=0,
            lora_request=None,
            additional_information=CONTROLS | voice | {"seed": row, "token_limit": 1000},
        )
