"""The last stop of every request before the talker, in the API process."""

from collections.abc import Sequence
from typing import Any

from vllm import SamplingParams

from vllm_omni_chatterbox.engines.omni import patches
from vllm_omni_chatterbox.options import MAX_TOKEN_LIMIT
from vllm_omni_chatterbox.request.seeds import random_seed

# What the shipped stage configs leave in the talker's SamplingParams. The real values travel in the prompt,
# because vLLM refuses a temperature above 2 and has no field for guidance.
NEUTRAL = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0, "seed": None}


def admit(prompt: Any, sampling_params_list: Sequence[SamplingParams], configured: SamplingParams) -> dict[str, Any]:
    """Settles each value: by SamplingParams that a caller changed, else the request, the stage config, the model."""
    information = dict(prompt.get("additional_information") or {}) if isinstance(prompt, dict) else {}
    if "talker_prompt" not in information:
        # The talker could not embed it, and an exception there would end the engine.
        raise ValueError("Chatterbox takes only speech requests: use /v1/audio/speech, or a PromptBuilder's prompts")
    params, chosen = sampling_params_list[0], information.pop("chosen", ())
    del information["flow_prompt"]  # code2wav gets the prompt as it was
    for name, neutral in NEUTRAL.items():
        if (value := getattr(params, name)) != neutral and (value != getattr(configured, name) or name not in chosen):
            information[name] = value
    if params.max_tokens not in (None, MAX_TOKEN_LIMIT):
        information["token_limit"] = min(params.max_tokens, MAX_TOKEN_LIMIT)
    if information["seed"] is None:
        information["seed"] = random_seed()
    return prompt | {"additional_information": information}


patches.give_configured_sampling_params_to(admit)  # vLLM-Omni imports this module only to run our pipeline
