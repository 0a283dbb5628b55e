"""The `vllm.endpoint_plugins` entry point."""

from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.middleware import Middleware
from fastapi.openapi.utils import get_openapi

from vllm_omni_chatterbox.host.registration import NAME
from vllm_omni_chatterbox.server import conversions, devnen, info, page, realtime, speech, voices
from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.gate import Gate
from vllm_omni_chatterbox.server.service import Service

ROUTERS = [module.router for module in (speech, voices, conversions, info, devnen, realtime, page)]


class ServerPlugin:
    name = NAME
    required_tasks = ("speech",)

    def attach_router(self, app: FastAPI) -> None:
        """vLLM-Omni adds its own speech routes after this, and the first match wins."""
        config = ServerConfig.from_environment()
        app.state.chatterbox = service = Service(config)
        for router in [APIRouter(lifespan=service.lifespan), *ROUTERS]:
            app.include_router(router)
        # Innermost, so that vLLM-Omni's CORS answers preflights and marks our refusals too.
        app.user_middleware.append(Middleware(Gate, config, service.queue, app.state.args.allowed_origins))
        app.middleware_stack = None
        app.openapi = _schema  # type: ignore[method-assign]

    async def init_state(self, *_: Any) -> None:
        """vLLM-Omni never calls it; `Service.lifespan` does its work."""


def _schema() -> dict[str, Any]:
    routes = [route for router in ROUTERS for route in router.routes]
    schema = get_openapi(title="Chatterbox on vLLM-Omni", version="1", routes=routes)
    schema.setdefault("components", {})["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return schema | {"security": [{}, {"key": []}]}
