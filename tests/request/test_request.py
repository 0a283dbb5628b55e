import pytest

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.request.model import Model


@pytest.mark.parametrize("value", [float("nan"), float("inf"), True, "hot", [1], -1])
@pytest.mark.parametrize("name", ["seed", "temperature", "top_p", "min_p", "repetition_penalty", "cfg_weight", "speed"])
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InvalidRequest) as raised:
        Options.parse({name: value})
    assert raised.value.field == name


def test_a_saved_voices_language_is_the_default(seeded, clips, tmp_path):
    prompts = Model(seeded("multilingual"), voices_dir=tmp_path)
    prompts.voices.store.add("ada", clips[0], language="fr")

    def ids(**options):
        return prompts.prompt("Oui.", prompts.voices.find("ada"), Options.parse(options)).text_ids

    assert ids() == ids(language="French") != ids(language_id="de-DE")
