"""The part of the talker's model runner that reaches into vLLM's. Like `patches.py`, it is tested name by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from vllm.config import CUDAGraphMode
from vllm.forward_context import set_forward_context
from vllm.v1.attention.backend import CommonAttentionMetadata


class TalkerRunnerHooks:
    """Comes before vLLM-Omni's runner, whose buffers and steps are private. It follows `execute_model` there."""

    def more_tokens(self, logits: Any, first: Any) -> Any:
        raise NotImplementedError

    def sequence_lengths(self: Any) -> list[int]:
        """How many tokens of each request are in the cache."""
        return self.optimistic_seq_lens_cpu[: self.input_batch.num_reqs].tolist()

    def every_row_gave_a_token(self: Any) -> bool:
        return not self.discard_request_mask.np[: self.input_batch.num_reqs].any()

    def decode_passes(self: Any, count: int) -> Callable[[Any], Any]:
        """A call that takes one more row of embeddings for each request to its hidden state, up to `count` times."""

        rows = self.input_batch.num_reqs
        if self.query_start_loc.np[rows] != rows:  # the step held a prompt
            self._sync_device()  # the device may not yet have read these pinned buffers
            self.input_batch.num_computed_tokens_cpu[:rows] = self.sequence_lengths()
            self.query_start_loc.np[:] = np.minimum(np.arange(len(self.query_start_loc.np)), rows)
            self.query_start_loc.copy_to_gpu()
        mode, shape, *_ = self._determine_batch_execution_and_padding(
            num_tokens=rows,
            num_reqs=rows,
            num_scheduled_tokens_np=np.ones(rows, np.int32),
            max_num_scheduled_tokens=1,
            use_cascade_attn=False,
        )
        padded, table = shape.num_tokens, self.input_batch.block_table[0]
        attending = padded if mode == CUDAGraphMode.FULL else rows  # only a full graph pads attention as well
        blocks, lengths, longest = (
            table.get_device_tensor(attending),
            self.seq_lens[:rows],
            max(self.sequence_lengths()),
        )
        blocks[rows:] = 0  # the block for padding
        by_group, by_layer = self._get_slot_mappings(padded, padded, rows)
        describe = partial(
            CommonAttentionMetadata,
            query_start_loc=self.query_start_loc.gpu[: attending + 1],
            query_start_loc_cpu=self.query_start_loc.cpu[: attending + 1],
            seq_lens=self.seq_lens[:attending],
            num_reqs=attending,
            num_actual_tokens=attending,
            max_query_len=1,
            block_table_tensor=blocks,
            slot_mapping=by_group[0],
        )
        # Each pass's positions, and their slots in the cache.
        places = lengths.long() + torch.arange(count, device=lengths.device)[:, None]
        slots = blocks[:rows].T.gather(0, places // table.block_size) * table.block_size + places % table.block_size
        passes = zip(places, slots, range(longest + 1, longest + 1 + count), strict=True)
        inputs = {"input_ids": self.input_ids.gpu[:padded], "inputs_embeds": self.inputs_embeds.gpu[:padded]}
        inputs["positions"] = self.positions[:padded].zero_()
        positions, embeddings, slots_now = (
            each[:rows] for each in (inputs["positions"], inputs["inputs_embeds"], by_group[0])
        )
        (group,) = self.attn_groups[0]

        def one_pass(embedded: Any) -> Any:
            place, slot, longest = next(passes)
            positions.copy_(place)
            slots_now.copy_(slot)
            embeddings.copy_(embedded)
            lengths.add_(1)
            metadata = group.get_metadata_builder().build(0, describe(max_seq_len=longest))
            with set_forward_context(
                dict.fromkeys(group.layer_names, metadata),
                self.vllm_config,
                num_tokens=padded,
                cudagraph_runtime_mode=mode,
                batch_descriptor=shape,
                slot_mapping=by_layer,
            ):
                return self.model(**inputs)[:rows]

        return one_pass

    def overlap_steps(self: Any) -> None:
        """Turns on vLLM's async scheduling. Call it during warm-up, before the engine makes its scheduler."""

        if self.parallel_config.distributed_executor_backend == "uni":  # otherwise the engine has its own config
            self.scheduler_config.async_scheduling = self.use_async_scheduling = True
            self.async_output_copy_stream, self.prepare_inputs_event = (
                torch.cuda.Stream(),
                torch.cuda.Event(blocking=True),
            )

    def _sample(self, logits: Any, spec_decode_metadata: Any) -> Any:
        output = super()._sample(logits, spec_decode_metadata)  # type: ignore[misc]
        output.sampled_token_ids = self.more_tokens(logits, output.sampled_token_ids)
        return output

    def _ensure_omni_prefix_cache(self) -> None:
        """That is a cache of hidden states, which we never read. vLLM's own cache of prefixes stays."""
