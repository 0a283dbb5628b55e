"""Cuts the talker's tokens into chunks for code2wav. It runs on a thread of the talker's process.

Where a chunk ends depends on the request alone, so a seed gives the same audio under any load.
"""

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
from vllm_omni_chatterbox.settings import SECTION, Settings

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    settings: Settings
    information: Information
    chunks: int = 0
    read_tokens: int = 0
    sent_tokens: int = 0


def next_chunk(
    transfer_manager: Any, multimodal_output: Any, request: Request, is_finished: bool = False
) -> OmniPayloadStruct | None:
    """The next chunk, or None to wait. vLLM-Omni calls this after each talker step."""
    states = transfer_manager.request_payload  # vLLM-Omni drops a request's entry when it ends
    if request.external_req_id not in states:
        settings = Settings.parse(transfer_manager.connector.config.get(SECTION, {}))
        states[request.external_req_id] = Progress(
            settings, deserialize_additional_information(request.additional_information)
        )
    progress: Progress = states[request.external_req_id]
    information, generated = progress.information, request.output_token_ids

    end = len(generated)
    if not is_finished:
        end = progress.read_tokens + progress.settings.chunk_tokens(progress.chunks)
        if not (information["chunked"] and progress.settings.chunking) or len(generated) < end:
            return None
    tokens = [token for token in generated[progress.read_tokens : end] if token < AUDIO_TOKENS]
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
    progress.read_tokens = end
    progress.sent_tokens += len(tokens)
    return chunk


def _ended_at_limit_unreported(generated: Sequence[int], information: Information) -> bool:
    """vLLM-Omni's own ways in have only the log to say so."""
    cut_short = len(generated) > information["token_limit"] or END_OF_SPEECH not in generated[-1:]
    return cut_short and "caller_warns" not in information
