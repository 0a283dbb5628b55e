"""Our routes on a real socket, over an engine and an aligner that a test can hold up or break."""

import asyncio
import base64
import socket
import time
from contextlib import contextmanager
from functools import cache
from threading import Event, Thread
from types import SimpleNamespace

import uvicorn
from fastapi import FastAPI
from starlette.responses import Response

from tests.support import RATE, client, eventually, tone
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.gate import Gate
from vllm_omni_chatterbox.server.plugin import ROUTERS
from vllm_omni_chatterbox.server.service import Service
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.synthesis.slots import Slots
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer


async def until(event):
    while not event.is_set():
        await asyncio.sleep(0.005)


class Engine:
    """Every prompt is two chunks of half a second. Each waits for its event."""

    default_seed, last_request_failed, fails = None, False, False

    def __init__(self):
        self.running, self.chunks = 0, [Event(), Event()]
        self.release()

    def release(self):
        for chunk in self.chunks:
            chunk.set()

    def token_limit(self, prompt):
        return prompt.token_limit

    def reached_limit(self, prompt, samples):
        return prompt.token_limit == 1

    async def check_health(self):
        pass

    async def run(self, prompt):
        self.running += 1
        try:
            for chunk in self.chunks:
                await until(chunk)
                if self.fails:
                    raise SynthesisError("it broke")
                yield tone(0.5)
        finally:
            self.running -= 1


class Aligner:
    """The words share a segment evenly."""

    fails = False

    def __init__(self):
        self.may_answer, self.heard = Event(), []
        self.may_answer.set()

    async def align(self, samples, rate, words, language):
        await until(self.may_answer)
        if self.fails:
            raise MemoryError
        self.heard += words
        step = len(samples) / RATE / len(words)
        return [(index * step, (index + 1) * step) for index in range(len(words))]


async def _inline(url):
    return base64.b64decode(url.partition(",")[2])


_model = cache(Model)


def synthesizer(model="demo"):
    return Synthesizer(
        _model(model), Engine(), 4, aligner=Aligner(), slots=Slots(8), most_silence=3600, logs_warnings=False
    )


@contextmanager
def standing_in(places=4, model="demo", **options):
    service, app = Service(config := ServerConfig(max_requests=places, **options)), FastAPI()
    service.synthesizer = synthesizer(model)
    service.host = SimpleNamespace(
        model=service.synthesizer.model,
        configured_controls={},
        most_batch_items=32,
        text_splitter=None,
        settings=Settings(),
        fetch_reference=_inline,
    )
    app.state.chatterbox = service
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(Gate, config, service.queue, [])
    app.add_exception_handler(ValueError, lambda *_: Response("as vLLM's handlers would", 418))
    server, runner = (
        uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off")),
        asyncio.Runner(loop_factory=asyncio.new_event_loop),
    )
    loop = runner.get_loop()

    def serve():
        with runner:
            runner.run(server.serve([listener]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := Thread(target=serve)).start()
        while not server.started:
            time.sleep(0.005)
        rig = SimpleNamespace(address=listener.getsockname(), service=service, loop=loop)
        rig.url, rig.engine, rig.aligner = (
            f"http://127.0.0.1:{rig.address[1]}",
            service.synthesizer.engine,
            service.synthesizer.aligner,
        )
        try:
            with client(rig) as rig.http:
                yield rig
            eventually(service.queue.empty.is_set, 5)
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
