"""Clients of the WebSockets."""

import json

from websockets.sync.client import connect

from tests.support import KEY

REALTIME, OMNIS = "/v1/realtime?model=gpt-realtime-2.1-mini", "/v1/audio/speech/stream"


def open_socket(server, path, key=KEY, **options):
    url = server.url.replace("http", "ws") + path
    return connect(
        url,
        additional_headers={"Authorization": f"Bearer {key}"} if key else {},
        proxy=None,
        compression=None,
        **options,
    )


class Realtime:
    def __init__(self, socket):
        self.socket = socket

    def send(self, type, **fields):
        self.socket.send(json.dumps({"type": type, **fields}))

    def create(self, text, **fields):
        said = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}]
        self.send("response.create", response={"input": said, "instructions": "Read it.", **fields})

    def until(self, type):
        seen = [json.loads(self.socket.recv(120))]
        while seen[-1]["type"] != type:
            seen.append(json.loads(self.socket.recv(120)))
        return seen
