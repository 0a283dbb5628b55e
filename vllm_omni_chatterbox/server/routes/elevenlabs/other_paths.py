"""What ElevenLabs' clients get at the paths that we do not serve."""

from fastapi import APIRouter, WebSocket
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from vllm_omni_chatterbox.server.http.errors import Refusal

SERVED = "text-to-speech, speech-to-speech, models, and the listing, instant cloning, deletion and settings of voices"


class _TheirRoute(APIRoute):
    """It is there only for ElevenLabs' clients, which are known by the name of their key."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return super().matches(scope) if "xi-api-key" in Headers(scope=scope) else (Match.NONE, {})


router = APIRouter(route_class=_TheirRoute, include_in_schema=False)  # it goes after all the others


@router.api_route("/v1/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def not_served(path: str) -> None:
    raise Refusal(404, "not_served", f"this server does not have /v1/{path[:100]}; of ElevenLabs' API it has {SERVED}")


@router.websocket("/v1/text-to-dialogue/{path:path}")
@router.websocket("/v1/speech-to-text/{path:path}")
@router.websocket("/v1/convai/{path:path}")
async def socket_not_served(websocket: WebSocket) -> None:
    """Without it they would get a 403, which reads as a wrong key."""
    raise Refusal(404, "not_served", f"this server does not have that WebSocket; of ElevenLabs' API it has {SERVED}")
