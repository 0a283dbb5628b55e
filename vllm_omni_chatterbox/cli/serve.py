"""`serve`: vLLM-Omni's API server, with our routes in front."""

import json
import logging
import math
import os
import socket
from argparse import Namespace
from ipaddress import ip_address
from pathlib import Path

from vllm_omni_chatterbox.cli.arguments import recognizer_of
from vllm_omni_chatterbox.cli.local import open_model
from vllm_omni_chatterbox.cli.terminal import EngineLog, console
from vllm_omni_chatterbox.client.connection import KEY_VARIABLE
from vllm_omni_chatterbox.documents.tables import read_lexicon
from vllm_omni_chatterbox.engines.omni import launch
from vllm_omni_chatterbox.engines.omni.plugin.registration import installed_plugin_names
from vllm_omni_chatterbox.errors import SynthesisError, blame
from vllm_omni_chatterbox.server.config import OPENAI_MODELS, ServerConfig
from vllm_omni_chatterbox.server.whisper import verifier_and_aligner
from vllm_omni_chatterbox.settings import with_preset
from vllm_omni_chatterbox.voices.store import FOLDER_VARIABLE

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    given = {argument.partition("=")[0].replace("_", "-") for argument in args.host_arguments}
    config = _config(args)
    _check(args, config, given)
    model = open_model(args)
    config.export()
    os.environ[FOLDER_VARIABLE] = str(model.voices.store.folder)
    os.environ["VLLM_PLUGINS"] = ",".join(filter(None, [os.environ.get("VLLM_PLUGINS"), *installed_plugin_names()]))
    os.environ["VLLM_KEEP_ALIVE_ON_ENGINE_DEATH"] = "1"  # we watch it ourselves; vLLM would call an unloaded one dead
    launch.prepare_environment(verbose=args.verbose, one_machine="--omni-master-address" not in given)
    if "--headless" not in given:
        verifier_and_aligner(config)

    name = model.name
    names = dict.fromkeys([name, args.model or name, "chatterbox", *OPENAI_MODELS])
    defaults = {"--served-model-name": list(names), "--allowed-origins": [json.dumps(args.cors_origin or [])]}
    arguments = ["--host", args.host, "--port", str(args.port), *args.host_arguments]
    arguments += [word for flag, values in defaults.items() if flag not in given for word in (flag, *values)]
    if "--disable-fastapi-docs" not in given:
        arguments.append("--enable-offline-docs")  # otherwise /docs loads its scripts from the internet
    if not args.verbose:
        arguments += ["--disable-uvicorn-access-log", "--uvicorn-log-level", "warning"]
    logger.info("Starting the talker and code2wav")
    _serve(args, model.folder, arguments)


def _config(args: Namespace) -> ServerConfig:
    if args.api_key is not None and not all(args.api_key):
        raise ValueError("--api-key is empty")
    # vLLM-Omni's own check knows no open listings, and leaves some of its routes unguarded.
    from_environment = [os.environ.get(KEY_VARIABLE), os.environ.pop("VLLM_API_KEY", None)]
    return ServerConfig(
        api_keys=tuple(args.api_key or filter(None, from_environment)),
        open_listings=args.open_listings,
        max_requests=args.max_requests,
        drain_seconds=args.drain_seconds,
        recognizer=recognizer_of(args),
        verify_tries=args.verify_tries,
        word_timestamps=args.word_timestamps,
        aligner=args.aligner,
        lexicon=args.lexicon and str(args.lexicon),
        watchdog_seconds=args.watchdog_seconds,
        unload_after=args.unload_after,
        wyoming_port=args.wyoming_port,
        wyoming_discovery=not args.no_wyoming_discovery,
    )


def _check(args: Namespace, config: ServerConfig, given: set[str]) -> None:
    """Refuses now what would otherwise fail once the engine has started. `given` are the flags for vLLM-Omni."""
    if "--api-server-count" in given:
        raise ValueError("--api-server-count is not supported, as the queue is one process's; run several servers")
    if not given & {"--headless", "--uds"}:
        _check_port(args.host, args.port, "--port")
    elif args.wyoming_port:
        raise ValueError("--wyoming-port listens on the HTTP server's address, and --headless and --uds leave it none")
    if args.wyoming_port:
        if args.wyoming_port == args.port:
            raise ValueError("--wyoming-port must differ from --port")
        _check_port(args.host, args.wyoming_port, "--wyoming-port")
        if config.api_keys and not args.wyoming_without_key and not _is_loopback(args.host):
            raise ValueError(
                "Wyoming has no key, so --wyoming-port would open this server to the network in spite of --api-key; "
                "add --wyoming-without-key if that is meant"
            )
    if not 0 <= args.drain_seconds < math.inf:
        raise ValueError("--drain-seconds must be 0 or more")
    if args.unload_after is not None and not 0 < args.unload_after < math.inf:
        raise ValueError("--unload-after must be more than 0 seconds; leave it out to stay loaded")
    if args.unload_after and given & {"--stage-id", "--headless", "--omni-master-address"}:
        raise ValueError("--unload-after needs both stages on this machine, since it could not start the others again")
    if args.lexicon:
        with blame(str(args.lexicon)):
            read_lexicon(args.lexicon)


def _serve(args: Namespace, folder: Path, arguments: list[str]) -> None:
    from vllm_omni_chatterbox.server.shutdown import failures

    requests = logging.getLogger("vllm_omni_chatterbox.server.http.trace")
    requests.addHandler(logging.StreamHandler(console().file))  # through Rich, a line is 5% of a request's work here
    requests.propagate = False
    log, failed = EngineLog(args.verbose), True
    try:
        # Voices on the GPU would be the API process's, which keeps its memory there for as long as it lives.
        settings = ({"gpu_voices": False} if args.unload_after else {}) | dict(args.set)
        config = launch.stage_config(args.stage_config, with_preset(args.preset, settings))
        launch.run_server(folder, config, arguments)
        if failures or "--headless" in arguments:  # which returns only when its stage has ended
            raise RuntimeError("a stage of the engine died")
        failed = False
    except (RuntimeError, TimeoutError, ImportError, SystemExit) as error:
        if isinstance(error, SystemExit) and not error.code:  # how a headless stage answers a signal
            failed = False
            return
        reason = failures[0] if failures else "vLLM-Omni stopped" if isinstance(error, SystemExit) else error
        raise SynthesisError(f"{reason}{log.explain()}") from error
    finally:
        log.close(keep=failed)


def _check_port(host: str, port: int, flag: str) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise ValueError(f"cannot listen on {host}:{port} ({error}); choose another --host or {flag}") from error


def _is_loopback(host: str) -> bool:
    found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    return all(ip_address(address[0]).is_loopback for *_, address in found)
