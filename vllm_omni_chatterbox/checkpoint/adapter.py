"""Merges a PEFT LoRA adapter into a talker, one tensor at a time as it is read."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from pydantic import BaseModel, ValidationError

from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.files import ADAPTER_CONFIG_FILE
from vllm_omni_chatterbox.checkpoint.weight_file import Shapes, WeightFile
from vllm_omni_chatterbox.errors import CheckpointError

# The end of a name in the adapter: which tensor of that layer it changes, and its part in the change.
ROLES = {
    "lora_A.weight": ("weight", "down"),
    "lora_B.weight": ("weight", "up"),
    "lora_embedding_A": ("weight", "down"),
    "lora_embedding_B": ("weight", "up"),
    "lora_magnitude_vector": ("weight", "magnitude"),  # DoRA
    "lora_B.bias": ("bias", "shift"),
    "base_layer.weight": ("weight", "whole"),
    "base_layer.bias": ("bias", "whole"),
}
TEXT_TABLES = ("text_emb.weight", "text_head.weight", "tfmr.wte.weight")  # these may grow
# With any of these, the merged weight is not the base's plus a product of two factors.
OTHER_METHODS = (
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "use_qalora",
)
STARTS_THAT_KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")
MERGE_IT_FIRST = "merge it with PEFT's merge_and_unload, and give the saved talker as the model"


class Scaling(BaseModel):
    lora_alpha: float = 8
    alpha_pattern: dict[re.Pattern[str], float] | None = None
    use_rslora: bool = False

    def of(self, layer: str, rank: int) -> float:
        patterns = (self.alpha_pattern or {}).items()
        alphas = (alpha for key, alpha in patterns if re.fullmatch(rf"(.*\.)?({key.pattern})", layer))
        return next(alphas, self.lora_alpha) / (math.sqrt(rank) if self.use_rslora else rank)


def talker_tensors(talker: Path, adapter: Path | None) -> WeightFile:
    file = AdaptedTalker(talker, adapter) if adapter else WeightFile(talker, layout.TALKER_LANDMARK)
    layout.refuse_flash(file)
    return file


class AdaptedTalker(WeightFile):
    def __init__(self, talker: Path, adapter: Path) -> None:
        super().__init__(talker, layout.TALKER_LANDMARK)
        self._scaling = _read_config(adapter.with_name(ADAPTER_CONFIG_FILE))
        self._adapter = WeightFile(adapter)
        self._changes: dict[str, dict[str, str]] = defaultdict(dict)  # a talker's tensor, a role, the adapter's tensor
        self._layers: dict[str, str] = {}  # what the adapter's config calls a tensor's layer
        for key in self._adapter.shapes:
            self._place(key)
        for name, keys in self._changes.items():
            self._check(name, {role: self._adapter.shapes[key] for role, key in keys.items()})
        if not self._changes:
            raise CheckpointError(f"{adapter} holds nothing that changes a talker")

    def read(self, names: Iterable[str], *, copy: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
        names = list(names)
        changes = self._adapter.read(key for name in names for key in self._changes.get(name, {}).values())
        for name, tensor in super().read(names, copy=True):  # merging changes them
            parts = {role: next(changes)[1] for role in self._changes.get(name, {})}
            yield name, self._merged(name, parts.get("whole", tensor), parts)

    def _merged(self, name: str, tensor: torch.Tensor, parts: dict[str, torch.Tensor]) -> torch.Tensor:
        if "shift" in parts:
            rank = self._adapter.shapes[self._changes[name.removesuffix("bias") + "weight"]["down"]][0]
            return tensor + parts["shift"] * self._scaling.of(self._layers[name], rank)
        if "down" in parts:
            weight = tensor.T if _has_inputs_first(name) else tensor  # a view, so this changes `tensor`
            weight += parts["up"] @ parts["down"] * self._scaling.of(self._layers[name], len(parts["down"]))
            if "magnitude" in parts:
                weight *= (parts["magnitude"] / weight.norm(dim=1))[:, None]
        return tensor

    def _place(self, key: str) -> None:
        saved = key.removeprefix("base_model.model.")
        ending = next((ending for ending in ROLES if saved.endswith(f".{ending}")), saved.rpartition(".")[2])
        layer, (tensor, role) = saved.removesuffix(f".{ending}"), ROLES.get(ending, (ending, "whole"))
        # PEFT was given the talker, its backbone alone, or a trainer's wrapper around it.
        names = (
            f"{layer}.{tensor}",
            f"{layout.BACKBONE_PREFIX}{layer}.{tensor}",
            f"{layer.partition('.')[2]}.{tensor}",
        )
        if any(name.endswith(layout.UNUSED) for name in names):
            return
        name = next((name for name in names if name in self.shapes), None)
        if name is None:
            raise self._misfit(f"there is no place for {key}")
        self._changes[name][role], self._layers[name] = key, layer

    def _check(self, name: str, parts: Shapes) -> None:
        shape = self.shapes[name]
        if name in TEXT_TABLES and "whole" in parts:
            shape = self.shapes[name] = (*parts["whole"][:1], *shape[1:])
        expected = {"whole": shape} if "whole" in parts else {}
        if "shift" in parts and "down" in self._changes.get(name.removesuffix("bias") + "weight", {}):
            expected["shift"] = shape
        if parts.keys() & {"down", "up", "magnitude"} and len(shape) == 2:
            outputs, inputs = shape[::-1] if _has_inputs_first(name) else shape
            rank = max((*parts.get("down", ())[:1], 1))
            expected |= {"down": (rank, inputs), "up": (outputs, rank)}
            expected |= {"magnitude": (outputs,)} if "magnitude" in parts else {}
        if parts != expected:
            raise self._misfit(f"{name}, of shape {list(shape)}, cannot be changed by {parts}")

    def _misfit(self, problem: str) -> CheckpointError:
        return CheckpointError(
            f"{self._adapter.path} does not fit {self.path}: {problem}; give the model it was trained on as --base"
        )


def _has_inputs_first(name: str) -> bool:
    """GPT-2's layers and all embeddings are stored so."""
    return name.startswith("tfmr.h.") or name.endswith(("emb.weight", "wpe.weight"))


def _read_config(path: Path) -> Scaling:
    try:
        config = json.loads(path.read_bytes())
        scaling = Scaling.model_validate(config)
    except ValidationError as error:
        problem = error.errors()[0]
        raise CheckpointError(f"{path} cannot be read ({problem['loc'][:1]}: {problem['msg']})") from error
    except (ValueError, OSError) as error:
        raise CheckpointError(f"{path} cannot be read ({error})") from error
    unusable = [name for name in OTHER_METHODS if config.get(name)]
    unusable += ["init_lora_weights"] * (config.get("init_lora_weights", True) not in STARTS_THAT_KEEP_THE_BASE)
    unusable += ["peft_type"] * (config.get("peft_type") != "LORA")
    if unusable:
        setting = f"{unusable[-1]} is {config.get(unusable[-1])}"
        raise CheckpointError(f"{path}: {setting}, and only plain LoRA, rsLoRA and DoRA load; {MERGE_IT_FIRST}")
    return scaling
