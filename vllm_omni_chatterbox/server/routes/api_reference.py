"""The API reference at `/docs`, and the schema that it shows."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import FileResponse

from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.routes import page

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def reference(request: Request) -> FileResponse:
    if request.app.openapi_url is None:
        raise Refusal(404, "not_found", "this server was started with --disable-fastapi-docs")
    return await page.asset("reference.html")


def schema(routers: Iterable[APIRouter]) -> dict[str, Any]:
    """The OpenAPI document of these routes alone, with the API key as an option."""
    routes = [route for router in routers for route in router.routes]
    document = get_openapi(title="Chatterbox on vLLM-Omni", version="1", routes=routes)
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for name, body in document["components"]["schemas"].items():
        if name.startswith("Body_"):  # FastAPI's name for a form
            _leave_blank(body["properties"].values())
    return document | {"security": [{}, {"key": []}]}


def _leave_blank(fields: Iterable[dict[str, Any]]) -> None:
    """Swagger UI would fill in "string" or 0 for a field with no default, and send that."""
    for field in fields:
        if "default" not in field:
            field.setdefault("examples", [""])
