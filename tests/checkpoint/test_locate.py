import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.hub import hub
from vllm_omni_chatterbox.checkpoint.locate import engine_folder, locate
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.errors import CheckpointError


def locate_elsewhere(model, variables):
    """The hub's client reads its variables on import, so this takes a process."""
    code = "from vllm_omni_chatterbox.checkpoint.locate import *; import sys; print(engine_folder(locate(sys.argv[1])))"
    return subprocess.run(
        [sys.executable, "-c", code, model], env=os.environ | variables, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def resemble_repository(seeded, tmp_path_factory):
    """Like the published one, it holds three talkers."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("multilingual-v3", "multilingual", "original"):
        shutil.copytree(seeded(name), folder, dirs_exist_ok=True)
    return folder


@pytest.mark.parametrize("name", VARIANTS)
def test_a_folder_is_recognised_by_its_contents_and_left_alone(seeded, name):
    before = set(seeded(name).iterdir())
    checkpoint = locate(seeded(name))
    assert checkpoint.variant.name == name
    assert engine_folder(checkpoint) == seeded(name)
    assert set(seeded(name).iterdir()) == before


@pytest.mark.parametrize(("flag", "expected"), [(None, "original"), ("multilingual-v3",) * 2, ("multilingual",) * 2])
def test_an_ambiguous_folder_has_a_default_and_a_flag(resemble_repository, flag, expected):
    seen_by_the_stages = locate(engine_folder(locate(resemble_repository, flag)))
    assert seen_by_the_stages.talker.resolve().name == VARIANTS[expected].talker_file


@pytest.mark.parametrize(("base", "vocabulary"), [("original", 900), ("multilingual", 2600), ("turbo", 52000)])
def test_a_fine_tuned_talker_runs_on_its_base(seeded, tmp_path, base, vocabulary):
    tensors = load_file(seeded(base) / VARIANTS[base].talker_file)
    tensors |= {name: torch.ones(vocabulary, 128) for name in ("text_emb.weight", "text_head.weight")}
    save_file(tensors, tmp_path / "my_tune.safetensors")
    for model in (tmp_path, tmp_path / "my_tune.safetensors"):
        checkpoint = locate(engine_folder(locate(model, base=seeded(base))))
        Weights(checkpoint).check()
        assert checkpoint.variant.name == base
        assert Weights(checkpoint).embeddings_and_head().text_emb.num_embeddings == vocabulary


def test_only_the_needed_files_are_fetched_at_the_pinned_revision_and_once(resemble_repository, tmp_path):
    original = VARIANTS["original"]
    with hub({original.repository: resemble_repository}, tmp_path) as (variables, asked):
        folder = locate_elsewhere("original", variables).stdout.strip()
        wanted = {f"/{original.repository}/resolve/{original.revision}/{name}" for name in original.published_files}
        assert {path for path in asked if "/resolve/" in path} == wanted
        asked.clear()
        assert locate_elsewhere(original.repository, variables).stdout.strip() == folder
        assert locate_elsewhere(str(resemble_repository), variables).returncode == 0
        assert [path for path in asked if "chatterbox" in path] == []
    Weights(locate(folder)).check()


def test_any_hub_id_is_recognised_by_its_contents(seeded, tmp_path):
    with hub({"someone/tuned": seeded("turbo")}, tmp_path) as (variables, _):
        assert locate(locate_elsewhere("someone/tuned", variables).stdout.strip()).variant.name == "turbo"


def test_a_refusal_gives_the_remedy(tmp_path):
    with hub({}, tmp_path) as (variables, _):
        error = locate_elsewhere("turbo", variables).stderr.splitlines()[-1]
    assert "HTTP 403" in error
    assert "give a folder" in error


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(CheckpointError, match="turbo, nano, demo"):
        locate("trubo")
