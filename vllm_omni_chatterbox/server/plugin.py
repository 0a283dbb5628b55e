"""The `vllm.endpoint_plugins` entry point."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.middleware import Middleware

from vllm_omni_chatterbox.engines.omni.plugin.registration import NAME
from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.gate import Gate
from vllm_omni_chatterbox.server.routes import api_reference, devnen, info, page, voices
from vllm_omni_chatterbox.server.routes.elevenlabs import other_paths
from vllm_omni_chatterbox.server.routes.elevenlabs import socket as elevenlabs_socket
from vllm_omni_chatterbox.server.routes.elevenlabs import speech as elevenlabs_speech
from vllm_omni_chatterbox.server.routes.elevenlabs import voices as elevenlabs_voices
from vllm_omni_chatterbox.server.routes.openai import batch, conversions, speech, speech_socket
from vllm_omni_chatterbox.server.routes.realtime import socket as realtime
from vllm_omni_chatterbox.server.routes.wyoming.listener import listening
from vllm_omni_chatterbox.server.service import Service

_OPENAI = (speech, batch, speech_socket, realtime, voices, conversions)
_ELEVENLABS = (elevenlabs_speech, elevenlabs_socket, elevenlabs_voices)
ROUTERS = [module.router for module in (*_OPENAI, *_ELEVENLABS, devnen, info, page, api_reference, other_paths)]
# Of the routes that vLLM and vLLM-Omni bring. The profiler's are there only if the stage config asks for them.
KEPT_PATHS = {
    "/v1/models",
    "/health",
    "/ping",
    "/version",
    "/load",
    "/static",
    "/start_profile",
    "/stop_profile",
}
THEIR_PACKAGES = {
    "vllm",
    "vllm_omni",
    "prometheus_fastapi_instrumentator",
    "prometheus_client",
    "model_hosting_container_standards",
}


class ServerPlugin:
    name = NAME
    required_tasks = ("speech",)

    def attach_router(self, app: FastAPI) -> None:
        """vLLM-Omni adds its own routes after this."""
        config = ServerConfig.from_environment()
        app.state.chatterbox = service = Service(config)
        lifespans = (_only_what_we_support, service.lifespan, _wyoming)
        for router in [*(APIRouter(lifespan=lifespan) for lifespan in lifespans), *ROUTERS]:
            app.include_router(router)
        # Innermost, so that vLLM-Omni's CORS answers preflights and marks our refusals too.
        app.user_middleware.append(Middleware(Gate, config, service.queue, app.state.args.allowed_origins))
        app.middleware_stack = None
        app.openapi = partial(api_reference.schema, ROUTERS)  # type: ignore[method-assign]

    async def init_state(self, *_: Any) -> None:
        """vLLM-Omni never calls it; `Service.lifespan` does its work."""


@asynccontextmanager
async def _wyoming(app: FastAPI) -> AsyncIterator[None]:
    service = app.state.chatterbox
    async with AsyncExitStack() as stack:
        if service.config.wyoming_port:
            await stack.enter_async_context(listening(service, app.state.args.host, service.config.wyoming_port))
        yield


@asynccontextmanager
async def _only_what_we_support(app: FastAPI) -> AsyncIterator[None]:
    """The others are for other kinds of model, and some would silence this one. Other plugins' routes stay."""

    def stays(route: Any) -> bool:
        owner = (getattr(route, "endpoint", None) or route.app).__module__.partition(".")[0]
        return route.path in KEPT_PATHS or owner not in THEIR_PACKAGES

    app.router.routes[:] = [other_paths.MODELS_ROUTE, *filter(stays, app.router.routes)]
    yield
