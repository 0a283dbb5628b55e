import csv
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support import shared
from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.integrity import PUBLISHED_BYTES
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.errors import CheckpointError, InvalidRequest
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.testing.seeded import make_checkpoint

FILES = ["t3_cfg.safetensors", "s3gen.safetensors", "ve.safetensors", "conds.pt", "tokenizer.json"]


@pytest.fixture
def folder(seeded, tmp_path):
    return shutil.copytree(seeded("original"), tmp_path / "model")


@pytest.mark.parametrize("name", [name for name in VARIANTS if name != "multilingual-v1"])  # it has no manifest
def test_every_published_tensor_is_used_or_listed_as_unused(name):
    variant = VARIANTS[name]
    for file, ours in (
        (variant.talker_file, layout.talker_layout(variant.talker_size)),
        (variant.s3gen_files[0], layout.s3gen_layout(variant.s3gen_size)),
        (variant.voice_encoder_files[0], layout.voice_encoder_layout()),
    ):
        with shared(f"checkpoints/{file}.tsv").open() as manifest:
            rows = csv.DictReader(manifest, delimiter="\t")
            published = {row["name"]: tuple(int(n) for n in row["shape"].strip("[]").split(",") if n) for row in rows}
        assert layout.used(published) == layout.used(ours)
        assert published.items() <= ours.items()


def test_a_full_size_checkpoint_is_as_long_as_the_published_one(seeded, variant, pytestconfig):
    if pytestconfig.getoption("size") != "full":
        pytest.skip("it needs --size full")
    sizes = {path.name: path.stat().st_size for path in seeded(variant).glob("*.safetensors")}
    sizes.pop("t3_23lang.safetensors", None)  # its length is not known
    assert sizes == {name: pytest.approx(PUBLISHED_BYTES[name], abs=200) for name in sizes}  # v3 has metadata


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-200])
    with pytest.raises(CheckpointError, match=name):
        Model(folder)


@pytest.mark.parametrize("name", [name for name in FILES if name != "conds.pt"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(CheckpointError, match=name):
        Model(folder)


@pytest.mark.parametrize("damage", ["missing", "misshapen"])
@pytest.mark.parametrize(
    ("file", "tensor"),
    [
        ("t3_cfg.safetensors", "tfmr.layers.1.self_attn.q_proj.weight"),
        ("t3_cfg.safetensors", "cond_enc.spkr_enc.bias"),
        ("s3gen.safetensors", "mel2wav.resblocks.4.activations1.0.alpha"),
        ("s3gen.safetensors", "tokenizer.encoder.blocks.0.attn.query.weight"),
        ("ve.safetensors", "proj.weight"),
    ],
)
def test_a_damaged_tensor_is_named_with_its_file(folder, file, tensor, damage):
    tensors = {name: value.clone() for name, value in load_file(folder / file).items()}
    removed = tensors.pop(tensor)
    save_file(tensors | ({tensor: removed[1:]} if damage == "misshapen" else {}), folder / file)
    with pytest.raises(CheckpointError, match=f"{file}.*{tensor}"):
        Model(folder)


def test_a_model_without_a_built_in_voice_asks_for_a_clip(folder, clips):
    (folder / "conds.pt").unlink()
    voices = Model(folder).voices
    assert len(voices.find(clips[0]).voice.talker_tokens) == 150
    with pytest.raises(InvalidRequest, match="no built-in voice"):
        voices.find(None)


def test_a_voice_that_resembles_package_saved_after_a_synthesis_loads(folder):
    before = Model(folder).voices.find(None).voice
    saved = torch.load(folder / "conds.pt")
    saved["gen"]["prompt_token"] = saved["gen"]["prompt_token"].float()
    saved["t3"]["cond_prompt_speech_emb"] = torch.zeros(1, 150, 128)
    torch.save(saved, folder / "conds.pt")
    after = Model(folder).voices.find(None).voice
    assert after.flow.tokens.dtype == torch.long
    assert torch.equal(after.flow.tokens, before.flow.tokens)


def test_making_a_checkpoint_overwrites_none(folder):
    with pytest.raises(CheckpointError, match="in the way"):
        make_checkpoint(folder, VARIANTS["turbo"])
