"""What a server takes from vLLM-Omni's. The adapter and our own routes each build on it, and never on each other."""

from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
from vllm_omni_chatterbox.engines.omni.launch import start_engine
from vllm_omni_chatterbox.model import left_out
from vllm_omni_chatterbox.options import MAX_TOKEN_LIMIT
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.synthesis.engine import Engine
from vllm_omni_chatterbox.synthesis.slots import Slots
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.text.script import MOST_SILENCE


class Host:
    """The model that a running `AsyncOmni` serves, and the flags that it was started with.

    Its imports of vLLM are late, so that our routes can be imported without it.
    """

    def __init__(self, omni: Any) -> None:
        from vllm_omni.entrypoints.openai.speech_text_splitter import SpeechTextSplitter

        from vllm_omni_chatterbox.engines.omni.plugin.admission import NEUTRAL

        self._model_config = omni.model_config
        self.model = Model(Path(self._model_config.model))
        self.settings = Settings.of_stage(self._model_config)
        self.engine = OmniEngine(omni, self.model.ending)
        talker = omni.default_sampling_params_list[0]
        self.configured_controls = {  # what the stage config sets for requests that do not give their own
            name: value
            for name, neutral in (NEUTRAL | {"max_tokens": MAX_TOKEN_LIMIT}).items()
            if (value := getattr(talker, name)) != neutral
        }
        self.most_batch_items: int = omni.tts_batch_max_items
        self.text_splitter = SpeechTextSplitter  # so that our WebSocket cuts sentences where vLLM-Omni's does

    def shared_synthesizer(self, engine: Engine | None = None, **options: Any) -> Synthesizer:
        """For callers who are strangers to each other. `engine` stands in for the host's; `options` are passed on."""
        count = self.engine.slots
        slots = Slots(count)
        ahead = max(2, count // 2)
        return Synthesizer(self.model, engine or self.engine, ahead, slots=slots, most_silence=MOST_SILENCE, **options)

    def restart_engine(self, state: Any) -> OmniEngine:
        """Starts the stages again, as the flags in `state`, the app's, had them. It blocks until they are up."""
        flags = {"log_stats": not state.args.disable_log_stats} | state.args.get_explicit_kwargs_dict()
        folder, config = Path(flags.pop("model", None) or state.args.model), Path(flags.pop("deploy_config"))
        left_out.REASONS.clear()  # the new stages check for themselves
        state.engine_client = omni = start_engine(folder, config, **flags)
        return OmniEngine(omni, self.model.ending)

    async def fetch_reference(self, url: str) -> bytes:
        """The clip that a `ref_audio` names. Raises `InvalidRequest` for one that the operator has not allowed."""
        from vllm_omni_chatterbox.request.references import fetch_reference

        return await fetch_reference(url, self._model_config)
