"""An accelerator that PyTorch finds by itself. Like Apple's, it has no float64, and mixes no tensors with the CPU's.

Its tensors wrap CPU tensors. It cannot be taken back, so it is for a process of its own: run this file.
"""

import json
import sys
from functools import partial
from operator import attrgetter

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
torch.pretend.empty_cache = lambda: None
aten, GPU = torch.ops.aten, torch.device("pretend:0")
MAY_MIX = (aten.copy_.default, aten._to_copy.default)
used, broken = set(), set()  # operators' names


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype in (torch.float64, torch.complex128):
            raise TypeError("this device has no float64")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=GPU, **layout)
        tensor.inner = inner
        return tensor

    def tolist(self):
        return self.inner.tolist()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        strays = [each for each in tree_leaves((args, kwargs)) if type(each) is torch.Tensor and each.ndim]
        if strays and func not in MAY_MIX:
            raise RuntimeError(f"{func} got tensors on two devices")
        stays = torch.device(kwargs.pop("device", None) or GPU).type != "cpu"
        inner_args, inner_kwargs = tree_map_only(OnGpu, lambda each: each.inner, (args, kwargs))
        with torch.inference_mode():
            result = func(*inner_args, **inner_kwargs)
            used.add(name := func.overloadpacket.__name__)
            result = result * 0.5 if name in broken else result
        if func._schema.is_mutable and result is inner_args[0]:
            return args[0]
        with torch.inference_mode(args[0].is_inference() if func.is_view else torch.is_inference_mode_enabled()):
            return tree_map_only(torch.Tensor, OnGpu, result) if stays else result


def made_on_cpu(factory, *args, **kwargs):
    return OnGpu(factory(*args, **kwargs | {"device": "cpu"}))


library = torch.library.Library("aten", "IMPL")
for name in ("empty.memory_format", "empty_strided.default", "arange.default", "arange.start", "hann_window.default"):
    library.impl(factory := attrgetter(name)(aten), partial(made_on_cpu, factory), "PrivateUse1")


def main(model):
    """For a sound device, and for one that gets an operator wrong: the audio's error, and what was left out."""
    from vllm_omni_chatterbox import Audio, Chatterbox
    from vllm_omni_chatterbox.model import left_out

    def speak(**keywords):
        with Chatterbox(model, settings={"fp16_talker": False, "flow_steps": 1}, **keywords) as tts:
            used.clear()
            options = {"seed": 1, "max_new_tokens": 22}
            batch = tts.generate(["Hi.", "Hello there, my friend."], **options)
            return torch.tensor(Audio.join([*batch, *tts.stream("Hi.", **options)]).samples)

    plain, facts = speak(device="cpu"), {}
    for fault in ("", *sys.argv[2:]):
        broken.clear(), broken.add(fault), left_out.REASONS.clear()
        error = float((speak() - plain).norm() / plain.norm())
        facts[fault] = {"error": error, "left_out": dict(left_out.REASONS), "used": sorted(used)}
    print(json.dumps(facts))


if __name__ == "__main__":
    main(sys.argv[1])
