"""A model hub on loopback."""

import hashlib
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

COMMIT = "a" * 40


@contextmanager
def hub(repositories, cache):
    """Serves folders by repository name, and refuses all else. Yields a client's variables and the paths asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            repository, _, rest = self.path.removeprefix("/api/models")[1:].partition("/resolve/")
            revision, _, name = rest.partition("/")
            if repository not in repositories:
                return self.answer(403, b"")
            if not name:
                files = [{"rfilename": path.name} for path in repositories[repository].iterdir()]
                return self.answer(200, json.dumps({"id": repository, "sha": COMMIT, "siblings": files}).encode())
            return self.answer(200, (repositories[repository] / name).read_bytes(), revision)

        do_HEAD = do_GET

        def answer(self, status, body, revision=COMMIT):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", revision)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            endpoint = f"http://127.0.0.1:{server.server_port}"
            yield {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "0"}, asked
        finally:
            server.shutdown()
