"""A worker extension through which tests look into the stages' processes."""

import gc

import torch

from vllm_omni_chatterbox.stages.talker.sampler import BatchSampler


class Probe:
    def watch(self):
        """Records the talker's logits by seed and step, and each span that it embeds."""
        self.logits, self.spans, self.scripts = {}, [], {}
        talker, draw = self.model_runner.model, BatchSampler.draw
        embed = talker.preprocess

        def drawing(sampler, logits, generated):
            for row, (noise, tokens) in enumerate(zip(sampler._noises, generated, strict=True)):
                self.logits[noise.seed, len(tokens)] = logits[row].clone()  # a partial prefill's is overwritten
                if script := self.scripts.get(noise.seed):
                    logits[row, script[min(len(tokens), len(script) - 1)]] = 1e4
            return draw(sampler, logits, generated)

        def embedding(input_ids, input_embeds, **request):
            start = request["_omni_num_computed_tokens"]
            self.spans.append((request["seed"], start, start + len(input_ids), request["_omni_prompt_len"]))
            return embed(input_ids, input_embeds, **request)

        BatchSampler.draw, talker.preprocess = drawing, embedding

    def script(self, seed, tokens):
        self.scripts[seed] = tokens

    def dump(self, path):
        torch.save((self.logits, self.spans), path)
        self.logits.clear(), self.spans.clear()

    def run_profile(self):
        """What a GPU worker runs at start-up, and a CPU worker skips."""
        self.model_runner.profile_run()
        return True

    def leftovers(self):
        runner = self.model_runner
        gc.unfreeze()  # or it would not list what start-up made
        (scheduler,) = (each for each in gc.get_objects() if "chunk_transfer_adapter" in _attributes(each))
        held = [scheduler.requests, scheduler.chunk_transfer_adapter.request_payload]
        held += [runner.requests, runner.model_intermediate_buffer, getattr(runner.model, "_utterances", ())]
        held += vars(scheduler._deadlines).values() if hasattr(scheduler, "_deadlines") else []
        return sum(map(len, held))


def _attributes(thing):
    return vars(thing) if type(thing).__name__.endswith("Scheduler") and not isinstance(thing, type) else ()
