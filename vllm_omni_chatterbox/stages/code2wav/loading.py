"""Builds code2wav's renderer as the settings ask. It needs no vLLM."""

import logging
import time

import torch

from vllm_omni_chatterbox.checkpoint.watermark import load_watermark
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.s3gen.batching import cuda_capture
from vllm_omni_chatterbox.model.s3gen.flow import Flow
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.settings import Settings

logger = logging.getLogger(__name__)


def load_flow(weights: Weights, settings: Settings) -> Flow:
    flow = weights.flow()
    flow.steps = settings.meanflow_steps if flow.meanflow else settings.flow_steps
    return flow


def load_renderer(weights: Weights, settings: Settings, device: torch.device) -> Renderer:
    flow, on_gpu = load_flow(weights, settings), device.type == "cuda"
    if not settings.watermark:
        logger.warning("The watermark is switched off")
    renderer = Renderer(
        flow,
        weights.hift(),
        load_watermark() if settings.watermark else None,
        device,
        fp16_estimator=on_gpu and settings.fp16_estimator,
        max_batch_frames=settings.max_batch_frames,
    )
    if on_gpu and settings.cuda_graphs:
        started = time.monotonic()
        graphs = renderer.use_graphs(cuda_capture())
        logger.info("Captured and checked %d CUDA graphs in %.0f s", graphs, time.monotonic() - started)
    return renderer
