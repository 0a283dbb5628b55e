"""Open WebUI's server, asked as its page asks it, with each of its three engines that can reach us."""

import os
import tempfile

from common import KEY, TEXT, URL, keep

os.environ.update(
    DATA_DIR=tempfile.mkdtemp(dir=os.environ["OUT"]),
    WEBUI_SECRET_KEY="a secret for this check and no other",
    FROM_INIT_PY="true",  # as its command sets
    USE_SLIM_DOCKER="true",
    OFFLINE_MODE="true",
    ANONYMIZED_TELEMETRY="false",
    ENABLE_OLLAMA_API="false",
    ENABLE_OPENAI_API="false",
    GLOBAL_LOG_LEVEL="ERROR",
    ELEVENLABS_API_BASE_URL=URL,
)

from fastapi.testclient import TestClient
from open_webui.main import app

ENGINES = {"openai": "tts-1", "openai-realtime": "gpt-realtime-2.1-mini", "elevenlabs": "demo"}

with TestClient(app, base_url="http://localhost/api/v1") as page:
    user = {"name": "Admin", "email": "admin@example.com", "password": "A-password-1"}
    page.headers["Authorization"] = f"Bearer {page.post('/auths/signup', json=user).raise_for_status().json()['token']}"
    for engine, model in ENGINES.items():
        config = page.get("/audio/config").json()
        config["tts"].update(
            ENGINE=engine, MODEL=model, OPENAI_API_BASE_URL=f"{URL}/v1", OPENAI_API_KEY=KEY, API_KEY=KEY
        )
        page.post("/audio/config/update", json=config).raise_for_status()
        voice = page.get("/audio/voices").json()["voices"][0]["id"]
        if engine != "openai-realtime":  # whose lists are fixed
            assert (voice, page.get("/audio/models").json()["models"][0]["id"]) == ("default", "demo")
        reply = page.post("/audio/speech", json={"input": TEXT, "voice": voice}).raise_for_status()
        keep(f"Open WebUI, {engine}", reply.content, "wav" if "wav" in reply.headers["content-type"] else "mp3")
