"""Whether the server works, for supervisors and monitoring."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.server.http.metrics import exposition
from vllm_omni_chatterbox.server.service import service_of

router = APIRouter(include_in_schema=False)


@router.get("/livez")
async def live() -> Response:
    """It answers for as long as the process does, also during a start and a drain."""
    return JSONResponse({"status": "alive"})


@router.get("/readyz")
async def ready(request: Request) -> Response:
    """It gives an engine no work, so load cannot make it slow."""
    try:
        await service_of(request).check_ready()
    except SynthesisError as error:
        return JSONResponse({"status": "not ready", "reason": str(error)}, 503)
    return JSONResponse({"status": "ready"})


@router.get("/health")
@router.api_route("/ping", methods=["GET", "POST"])  # SageMaker's name for it
async def health(request: Request) -> Response:
    service = service_of(request)
    try:
        await service.check_ready(with_trial=True)
    except SynthesisError as error:
        return JSONResponse({"status": "unhealthy", "reason": str(error)}, 503)
    states = {resident.runtime.name: resident.state for resident in service.pool.residents}
    return JSONResponse({"status": "healthy", "loaded": "loaded" in states.values(), "models": states})


@router.get("/metrics")
def metrics(request: Request) -> Response:
    return Response(exposition(service_of(request).pool.residents), media_type=CONTENT_TYPE_PLAIN_0_0_4)
