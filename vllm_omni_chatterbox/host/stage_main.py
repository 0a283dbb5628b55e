"""Stands in as the main module of a stage's process, so it runs before anything else there."""

from vllm_omni_chatterbox.host.patches import collect_rarely

collect_rarely()
