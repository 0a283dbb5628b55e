"""The flags of `vllm serve --omni` that `serve` passes on to the engine."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

# The others are for vLLM's own HTTP server or for other kinds of model, and would change nothing here.
PASSED_ON = frozenset(
    """
    stage-overrides stage-id headless init-timeout stage-init-timeout log-stats disable-log-stats
    omni-master-address omni-master-port omni-replica-address omni-dp-size-local omni-lb-policy omni-heartbeat-timeout
    dtype quantization max-model-len enforce-eager attention-backend attention-config
    compilation-config max-cudagraph-capture-size
    block-size gpu-memory-utilization kv-cache-memory-bytes kv-cache-dtype num-gpu-blocks-override
    enable-prefix-caching prefix-caching-hash-algo
    max-num-seqs max-num-batched-tokens long-prefill-token-threshold enable-chunked-prefill async-scheduling
    tensor-parallel-size distributed-executor-backend disable-custom-all-reduce worker-cls worker-extension-cls
    numa-bind numa-bind-nodes numa-bind-cpus
    """.split()  # noqa: SIM905
)
SWITCHES = ("headless", "log-stats", "disable-log-stats")  # they have no `--no-` form


def flag_names(words: Iterable[str]) -> set[str]:
    """Of the long flags among `words`, without dashes in front, and without `no-`."""
    flags = (word[2:].partition("=")[0].partition(".")[0] for word in words if word.startswith("--"))
    return {flag.replace("_", "-").removeprefix("no-") for flag in flags}


def check_flags(names: Iterable[str]) -> None:
    if refused := sorted(set(names) - PASSED_ON):
        raise ValueError(
            f"--{refused[0]} is not a flag of this server, nor one of vLLM-Omni's that has an effect on it; "
            "`serve --help` lists both"
        )


def parse_flags(words: Sequence[str], folder: Path) -> Any:
    """By vLLM-Omni's own parser, for the model in `folder`. Raises `ValueError` for what it does not take."""
    from vllm_omni.entrypoints.cli.serve import OmniServeCommand
    from vllm_omni.utils.tracking_parser import TrackingArgumentParser

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    command = OmniServeCommand()
    parser = command.subparser_init(TrackingArgumentParser().add_subparsers())
    parser.error = refuse
    arguments = parser.parse_args([str(folder), *words])
    check_flags(name.replace("_", "-") for name in arguments.explicit_keys - {"model_tag"})
    command.validate(arguments)
    return arguments
