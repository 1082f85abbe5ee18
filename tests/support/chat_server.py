"""An OpenAI-compatible server on the loopback interface."""

import base64
import contextlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np
from PIL import Image


class Request(NamedTuple):
    path: str
    headers: object
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"][-1]["text"]

    @property
    def images(self):
        urls = (part["image_url"]["url"] for part in self.body["messages"][-1]["content"][:-1])
        return [np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))) for url in urls]


class Response(NamedTuple):
    """`body` is bytes, or an iterable of chunks, which are sent as they come."""

    body: object
    status: int = 200
    headers: tuple = ()


def completion(content, finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    return Response(json.dumps({"choices": [{**choice, "finish_reason": finish_reason}], "usage": usage}).encode())


def failure(status, message="no"):
    return Response(json.dumps({"error": {"message": message}}).encode(), status, (("Retry-After-Ms", "1"),))


class ChatServer(ThreadingHTTPServer):
    """`respond(request)` gives a `Response`. To stall, it can wait on `closing`."""

    request_queue_size = 128

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond, self.requests, self.closing = respond, [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request := Request(self.path, self.headers, body))
        response = self.server.respond(request)
        with contextlib.suppress(ConnectionError):  # the client has given up
            self.send_response(response.status)
            for name, value in (("Content-Type", "application/json"), *response.headers):
                self.send_header(name, value)
            self.end_headers()
            for chunk in [response.body] if isinstance(response.body, bytes) else response.body:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(respond):
    server = ChatServer(respond)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()
