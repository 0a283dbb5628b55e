import copy
import json
import shutil
from functools import cache
from unittest.mock import MagicMock, patch

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from tests.checkpoint.layouts import as_the_stages_see, copy_of
from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.adapter import talker_tensors
from vllm_omni_chatterbox.checkpoint.locate import engine_folder, locate
from vllm_omni_chatterbox.checkpoint.preview import preview
from vllm_omni_chatterbox.checkpoint.variants import GRAPHEME_FILE, VARIANTS
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.testing.resemble import load_resemble_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

# As gokhaneraslan/chatterbox-finetuning sets them.
LLAMA = {"target_modules": [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")] + ["spkr_enc"]}
GPT2 = {"target_modules": ["c_attn", "c_proj", "c_fc", "spkr_enc"]}
NEW_TEXT = {"modules_to_save": ["text_emb", "text_head"]}


@cache
def resembles_talker(folder):
    checkpoint = locate(folder)
    module = {"english": "tts", "multilingual": "mtl_tts", "gpt2": "tts_turbo"}[checkpoint.variant.text_scheme]
    with patch.multiple(f"chatterbox.{module}", S3Gen=MagicMock(), perth=MagicMock()):  # slow to build, and not needed
        return load_resemble_model(checkpoint).t3


def train(base, folder, config, text_rows=None, part=lambda talker: talker, **saving):
    """Saves an adapter of random values for Resemble's talker, and returns PEFT's own merge of it."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    talker = copy.deepcopy(resembles_talker(base))
    if text_rows:
        talker.text_emb, talker.text_head = nn.Embedding(text_rows, 128), nn.Linear(128, text_rows, bias=False)
    tuned = get_peft_model(part(talker), LoraConfig(r=4, lora_alpha=12, **config))
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    tuned.save_pretrained(folder, **{"save_embedding_layers": False} | saving)
    tuned.merge_and_unload()
    return talker.state_dict()


@pytest.fixture(scope="module")
def adapter(seeded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new_lang_adapter")
    train(seeded("original"), folder, LLAMA | NEW_TEXT, 2454)
    return folder


@pytest.mark.parametrize(
    ("base", "config", "options"),
    [
        ("original", LLAMA | NEW_TEXT, {"text_rows": 2454}),
        ("turbo", GPT2 | NEW_TEXT, {"text_rows": 52274}),
        ("original", LLAMA | {"use_rslora": True}, {"safe_serialization": False}),
        ("original", LLAMA | {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {r"layers\.1\..*v_proj": 3}}, {}),
        ("original", {"target_modules": ["q_proj"], "alpha_pattern": {"^layers.0.*": 5}}, {"part": lambda t3: t3.tfmr}),
        ("original", LLAMA, {"part": lambda talker: nn.ModuleDict({"t3": talker})}),
        ("original", {"target_modules": ["speech_emb", "emb", "speech_head", "to_q"], "bias": "all"}, {}),
        ("original", {"target_modules": ["up_proj", "speech_emb"], "use_dora": True}, {}),
        ("turbo", GPT2 | {"use_dora": True, "bias": "lora_only"}, {}),
        ("turbo", GPT2 | {"lora_bias": True}, {}),
    ],
)
def test_the_merge_is_pefts(seeded, tmp_path, base, config, options):
    theirs = train(seeded(base), tmp_path, config, **options)
    seen = as_the_stages_see(locate(tmp_path, base=seeded(base)))
    weights = Weights(seen)
    ours = {layout.BACKBONE_PREFIX + name: tensor for name, tensor in weights.backbone_tensors()}
    ours |= dict(talker_tensors(seen.talker, seen.adapter).read(layout.used(theirs).keys() - ours.keys()))
    torch.testing.assert_close(ours, layout.used(theirs), rtol=0, atol=1e-6)
    assert torch.equal(weights.embeddings_and_head().text_emb.weight, ours["text_emb.weight"])
    untuned = load_file(seeded(base) / VARIANTS[base].talker_file)
    assert any(not torch.equal(ours[name], untuned[name]) for name in ours)
    assert seen.variant.name == base


def test_the_kits_adapter_on_the_published_base_gets_the_kits_tokenizer(adapter, resemble_repository, serve):
    serve({"ResembleAI/chatterbox": resemble_repository, "someone/adapter": adapter})
    checkpoint = locate("someone/adapter", base="original")
    assert "with the LoRA adapter" in checkpoint.summary
    assert checkpoint.others["tokenizer.json"].name == GRAPHEME_FILE
    assert engine_folder(checkpoint) != engine_folder(locate("original"))
    assert not as_the_stages_see(checkpoint).is_english_only
    assert not preview("someone/adapter", base="original").is_english_only


def test_a_tokenizer_beside_the_adapter_is_used(adapter, seeded, tmp_path):
    assert "tokenizer has 704 ids and the talker 2454" in locate(adapter, base=seeded("original")).summary
    shutil.copy(seeded("multilingual") / GRAPHEME_FILE, copy_of(adapter, tmp_path) / "tokenizer.json")
    assert locate(tmp_path, base=seeded("original")).others["tokenizer.json"].parent == tmp_path


def test_an_adapter_beside_a_talker_is_not_merged_twice(adapter, seeded, tmp_path):
    checkpoint = locate(copy_of(adapter, copy_of(seeded("original"), tmp_path)))
    assert checkpoint.adapter is None
    assert "not used: adapter_model.safetensors" in checkpoint.summary
    asked_for = locate(tmp_path / "adapter_model.safetensors", base=tmp_path)
    assert Weights(as_the_stages_see(asked_for)).talker_size.text_vocabulary == 2454


def test_an_adapter_without_its_base_or_on_another_names_the_flag(adapter, seeded):
    for base in (None, seeded("turbo"), adapter):
        with pytest.raises(CheckpointError, match="--base"):
            locate(adapter, base=base)


@pytest.mark.parametrize(
    "setting",
    [
        {"peft_type": "IA3"},
        {"init_lora_weights": "pissa"},
        {"layer_replication": [[0, 2]]},
        {"lora_alpha": "large"},
        {"alpha_pattern": {"(": 1}},
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(adapter, seeded, tmp_path, setting):
    config = copy_of(adapter, tmp_path) / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | setting))
    with pytest.raises(CheckpointError, match=f"adapter_config.json.*{next(iter(setting))}"):
        locate(tmp_path, base=seeded("original"))


def test_half_a_pair_of_factors_is_named(adapter, seeded, tmp_path):
    tensors = load_file(adapter / "adapter_model.safetensors")
    del tensors["base_model.model.tfmr.layers.1.mlp.up_proj.lora_B.weight"]
    save_file(tensors, copy_of(adapter, tmp_path) / "adapter_model.safetensors")
    with pytest.raises(CheckpointError, match=r"layers\.1\.mlp\.up_proj"):
        locate(tmp_path, base=seeded("original"))
