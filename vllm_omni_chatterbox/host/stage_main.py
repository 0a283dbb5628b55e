"""Stands in as the main module of a stage's process, so it runs before anything else there."""

from vllm_omni_chatterbox.host import process, stage_logs

process.collect_rarely()
stage_logs.send_to_parent()
