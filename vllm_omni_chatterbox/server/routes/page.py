"""The playground at `/`."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from vllm_omni_chatterbox.server.http.errors import OpenAIRoute, Refusal

router = APIRouter(route_class=OpenAIRoute, include_in_schema=False)

FILES = {path.name: path for path in Path(__file__).parent.with_name("static").iterdir()}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; media-src blob:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def index() -> FileResponse:
    return await asset("index.html")


@router.get("/page/{name}")
async def asset(name: str) -> FileResponse:
    if name not in FILES:
        raise Refusal(404, "not_found", "the page has no such file")
    return FileResponse(FILES[name], headers=HEADERS)
