"""A worker extension through which tests look into the stages' processes."""

import gc
import time
from collections.abc import Sized
from functools import cache

import torch

from vllm_omni_chatterbox.stages.code2wav.deadlines import Batch
from vllm_omni_chatterbox.stages.talker.sampler import BatchSampler


class Probe:
    def watch(self):
        """Records the talker's logits by seed and step, and each span that it embeds."""
        self.logits, self.spans, self.scripts, self.padded_passes = {}, [], {}, 0
        runner, draw = self.model_runner, BatchSampler.draw_next
        talker = getattr(runner.model, "runnable", runner.model)
        embed, passes = talker.preprocess, runner.decode_passes

        def drawing(sampler, logits):
            for row, (noise, step) in enumerate(zip(sampler._noises, sampler._lengths, strict=True)):
                self.logits[noise.seed, step] = logits[row].clone()  # a partial prefill's is overwritten
                if script := self.scripts.get(noise.seed):
                    logits[row, script[min(step, len(script) - 1)]] = 1e4
            return draw(sampler, logits)

        def embedding(input_ids, input_embeds, **request):
            start = request["_omni_num_computed_tokens"]
            self.spans.append((request["seed"], start, start + len(input_ids), request["_omni_prompt_len"]))
            return embed(input_ids, input_embeds, **request)

        def passing():
            shape, one_pass = passes()
            self.padded_passes += shape[0] > runner.input_batch.num_reqs
            return shape, one_pass

        BatchSampler.draw_next, talker.preprocess, runner.decode_passes = drawing, embedding, passing

    def script(self, seed, tokens):
        self.scripts[seed] = tokens

    def dump(self, path):
        torch.save((self.logits, self.spans), path)
        self.logits.clear(), self.spans.clear()

    def run_profile(self):
        """What a GPU worker runs at start-up, and a CPU worker skips."""
        self.model_runner.profile_run()
        return True

    def loop_state(self):
        return sorted(self.model_runner._checked), self.model_runner._failed

    def graph_use(self):
        graphs = getattr(self.model_runner.model, "concrete_cudagraph_entries", ())
        return sorted(shape.num_tokens for shape in graphs), self.padded_passes

    def weight_bits(self):
        return self.model_runner.model.backbone.model.bits

    def hold_chunks(self, count):
        """Code2wav takes nothing until so many chunks wait."""
        deadlines = _scheduler()._deadlines

        def choosing(waiting, *rest):
            if len(waiting) < count:
                return Batch({})
            del deadlines.choose
            return deadlines.choose(waiting, *rest)

        deadlines.choose = choosing

    def record_steps(self, stall_until_requests=0):
        """Code2wav notes each step's seeds. It pauses at every chance, and crawls until so many requests come."""
        model, self.steps = self.model_runner.model, []
        self.slice_seconds, model._slice_seconds, forward = model._slice_seconds, 0, model.forward
        scheduler, seeds = _scheduler(), {}

        def recording(*args, **step):
            for request, payload in zip(step["request_ids"], step["model_intermediate_buffer"], strict=True):
                seeds.setdefault(request, payload["meta"].get("audio_seed"))
            self.steps.append(([seeds[request] for request in step["request_ids"]], len(scheduler.requests)))
            if max(known for _, known in self.steps) < stall_until_requests:
                time.sleep(0.3)
            return forward(*args, **step)

        model.forward = recording

    def steps_so_far(self):
        """Each step's seeds, and how many requests code2wav knew of."""
        return self.steps

    def stop_recording_steps(self):
        del self.model_runner.model.forward
        self.model_runner.model._slice_seconds = self.slice_seconds

    def leftovers(self):
        runner, scheduler = self.model_runner, _scheduler()
        held = [scheduler.requests, scheduler.chunk_transfer_adapter.request_payload]
        held += [runner.requests, runner.model_intermediate_buffer, getattr(runner.model, "_utterances", ())]
        held += [getattr(scheduler, name, ()) for name in ("_chunk_sizes", "_reported", "_paused")]
        held += [getattr(runner.model, "_under_way", ())]
        if deadlines := getattr(scheduler, "_deadlines", None):
            held += [each for each in vars(deadlines).values() if isinstance(each, Sized)]
        return sum(map(len, held))


@cache
def _scheduler():
    gc.unfreeze()  # or it would not list what start-up made
    (scheduler,) = (each for each in gc.get_objects() if "chunk_transfer_adapter" in _attributes(each))
    return scheduler


def _attributes(thing):
    return vars(thing) if type(thing).__name__.endswith("Scheduler") and not isinstance(thing, type) else ()
