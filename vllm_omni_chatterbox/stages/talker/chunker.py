"""Packs the tokens that the scheduler has cut off as a chunk for code2wav. It runs on a thread of the talker."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from vllm.v1.request import Request
from vllm_omni.data_entry_keys import CodesStruct, EmbeddingsStruct, IdsStruct, MetaStruct, OmniPayloadStruct
from vllm_omni.engine.serialization import deserialize_additional_information

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, END_OF_SPEECH
from vllm_omni_chatterbox.request.prompt import Information

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    information: Information
    chunks: int = 0
    read_tokens: int = 0
    sent_tokens: int = 0


def next_chunk(
    transfer_manager: Any, multimodal_output: Any, request: Request, is_finished: bool = False
) -> OmniPayloadStruct:
    """vLLM-Omni calls this with the request as it stood at each cut, and at its end."""
    states = transfer_manager.request_payload  # vLLM-Omni drops a request's entry when it ends
    if request.external_req_id not in states:
        states[request.external_req_id] = Progress(deserialize_additional_information(request.additional_information))
    progress: Progress = states[request.external_req_id]
    information, generated = progress.information, request.output_token_ids
    tokens = [token for token in generated[progress.read_tokens :] if token < AUDIO_TOKENS]
    chunk = OmniPayloadStruct(
        # One placeholder stands for the chunk: vLLM-Omni's scheduler would cut a run of real tokens at
        # its budget, and would never deliver an empty one.
        codes=CodesStruct(audio=torch.zeros(1, dtype=torch.long)),
        ids=IdsStruct(output=tokens),
        meta=MetaStruct(last_chunk=is_finished, num_processed_tokens=progress.sent_tokens),
    )
    if progress.chunks == 0:
        chunk.meta.audio_seed = information["seed"]
        chunk.embed = EmbeddingsStruct(
            speech_token=information["flow_tokens"],
            speech_feat=information["flow_mel"],
            embedding=information["xvector"],
        )
    if "supplied_tokens" in information:
        chunk.ids = IdsStruct(speech_token=information["supplied_tokens"].tolist())
    elif is_finished and _ended_at_limit_unreported(generated, information):
        logger.warning("Request %s ended at its token limit, and may be cut short", request.external_req_id)
    progress.chunks += 1
    progress.read_tokens = len(generated)
    progress.sent_tokens += len(tokens)
    return chunk


def _ended_at_limit_unreported(generated: Sequence[int], information: Information) -> bool:
    """vLLM-Omni's own ways in have only the log to say so."""
    cut_short = len(generated) > information["token_limit"] or END_OF_SPEECH not in generated[-1:]
    return cut_short and "caller_warns" not in information
