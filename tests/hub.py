"""A model hub on loopback."""

import hashlib
import json
import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

COMMIT = "a" * 40


@contextmanager
def hub(repositories, cache, *, gated=(), commit=COMMIT, send=lambda name, start, body: body):
    """Serves folders by repository name, and refuses all else. Yields a client's variables and the paths asked.

    `send` sees each download, and may cut it short, or return None for a server's error. A folder of None is a 404.
    """
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            repository, _, rest = self.path.removeprefix("/api/models")[1:].partition("/resolve/")
            revision, _, name = rest.partition("/")
            if repository not in repositories:
                return self.answer(403, b"")
            if repositories[repository] is None:
                return self.answer(404, b"")
            if not name:
                files = [{"rfilename": path.name} for path in repositories[repository].iterdir()]
                return self.answer(200, json.dumps({"id": repository, "sha": commit, "siblings": files}).encode())
            if repository in gated:
                return self.answer(401, b"", **{"X-Error-Code": "GatedRepo"})
            whole = (repositories[repository] / name).read_bytes()
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            sent = send(name, start, whole[start:]) if self.command == "GET" else b""
            if sent is None:
                return self.answer(503, b"")
            headers = {"ETag": f'"{hashlib.sha256(whole).hexdigest()}"', "Content-Length": len(whole) - start}
            return self.answer(206 if start else 200, sent, **headers, **{"X-Repo-Commit": revision})

        do_HEAD = do_GET

        def answer(self, status, body, **headers):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield _variables(server.server_port, cache), asked
        finally:
            server.shutdown()


@contextmanager
def silent_hub(cache):
    """It accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield _variables(listener.getsockname()[1], cache), []


def _variables(port, cache):
    return {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "0"}


def offline_cache(cache, repositories):
    """Fills a cache as `hf download` would, from each repository's commit and folder. Gives a client's variables."""
    for repository, (commit, folder) in repositories.items():
        storage = cache / f"models--{repository.replace('/', '--')}"
        (snapshot := storage / "snapshots" / commit).mkdir(parents=True)
        (storage / "refs").mkdir()
        (storage / "refs/main").write_text(commit)
        for file in folder.iterdir():
            (snapshot / file.name).symlink_to(file)
    return {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
