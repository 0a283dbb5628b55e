"""What the server has loaded, and whether it works."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from vllm_omni_chatterbox.engines.omni.metrics import exposition
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.server.config import OPENAI_MODELS
from vllm_omni_chatterbox.server.http.errors import OpenAIRoute
from vllm_omni_chatterbox.server.http.keys import has_key, keys_in
from vllm_omni_chatterbox.server.service import service_of

router = APIRouter(route_class=OpenAIRoute)


@router.get("/v1/audio/models")
def list_models(request: Request, fingerprint: bool = False) -> dict[str, list[dict[str, Any]]]:
    """The first entry describes the loaded model, and the others are OpenAI's names for it.

    `fingerprint` adds all on the server that shapes the sound: `fingerprint`, `engine`, `lexicon` and `voices`.
    """
    service = service_of(request)
    synthesizer = service.synthesizer
    model = synthesizer.model
    name = model.name
    loaded = {
        "id": name,
        "name": name,
        "controls": model.variant.controls,
        "languages": model.languages,
        "default_language": model.checkpoint.default_language,
        "tags": model.tokenizer.tags,
        "can_verify": synthesizer.verifier is not None,
        "word_timestamps": synthesizer.aligner is not None,
    }
    if fingerprint:
        loaded["fingerprint"] = service.identity.fingerprint
        if has_key(service.config, *keys_in(request.headers)):  # --open-listings lets anyone this far
            loaded |= service.identity.details()
    return {"models": [loaded, *({"id": alias, "name": alias} for alias in OPENAI_MODELS)]}


@router.get("/metrics", include_in_schema=False)
def metrics(request: Request) -> Response:
    is_idle = not service_of(request).synthesizer.engine.running
    return Response(exposition(engine_is_idle=is_idle), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def health(request: Request) -> JSONResponse:
    service = service_of(request)
    try:
        await service.check_health()
    except SynthesisError as error:
        return JSONResponse({"status": "unhealthy", "reason": str(error)}, 503)
    return JSONResponse({"status": "healthy"} | ({"loaded": service.unloading.is_loaded} if service.unloading else {}))
