"""Asking an OpenAI-compatible server for chat completions."""

import os
import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import SplitResult

import imagecodecs
import msgspec
import numpy as np
import pybase64
from numpy.typing import NDArray

from plumbench.adapters.chat import conversation
from plumbench.adapters.endpoint_transport import Transport, TransportError
from plumbench.adapters.loaders.endpoint import EndpointOptions, is_loopback, is_openai, key_for
from plumbench.adapters.resizing import resize_before_sending
from plumbench.contracts import Call, Declaration, Predictor
from plumbench.errors import ModelError
from plumbench.redaction import HIDDEN, redact

FAILURES_BEFORE_GIVING_UP = 16
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_SHOWN_CHARACTERS = 300
_SHORTEST_REAL_KEY = 8  # local servers get placeholders such as "1", and hiding those would change answers
_FAULTS_OF_ONE_REQUEST = (400, 413, 422)
_RESUME = "Then run the same command with --resume: stored replies are not asked for again."
_KEY_HINT = "Name the variable that holds this server's key with --model-option=api_key_env=NAME."
_HINTS = {
    400: "If the server rejects an option, change it; temperature=null leaves that one out.",
    401: _KEY_HINT,
    403: _KEY_HINT,
    404: "Check the model's name, and that base_url ends as the server wants, usually in /v1.",
    429: "Lower --model-option=concurrency=N, or raise retries.",
}


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


def _reply(body: bytes) -> dict[str, Any]:
    """Raises `ValueError` for anything but a finished completion."""
    completion = msgspec.json.decode(body, type=_Completion)
    if not completion.choices:
        raise ValueError("it has no choices")
    message, reason = completion.choices[0].message, completion.choices[0].finish_reason
    truncated, refused = reason == "length", reason == "content_filter" or bool(message.refusal)
    if reason in ("error", "abort") or (message.content is None and not (truncated or refused)):
        raise ValueError(f'it has no finished text, and its finish_reason is "{reason}"')
    text = message.content or message.refusal or ""
    usage = completion.usage or _Usage()
    return {
        "text": text if isinstance(text, str) else "".join(part.text for part in text if part.type == "text"),
        "truncated": truncated,
        "refused": refused,
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
    }


def headers_for(address: SplitResult, key: str | None) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    if is_openai(address):
        headers |= {name: os.environ[setting] for name, setting in _ACCOUNT_HEADERS.items() if os.environ.get(setting)}
    return {**headers, "Authorization": f"Bearer {key}"} if key else headers


class EndpointPredictor(Predictor):
    remote = True

    def __init__(self, name: str, address: SplitResult, options: EndpointOptions, declaration: Declaration) -> None:
        self.concurrency = options.concurrency
        self._options, self._resize = options, resize_before_sending(declaration)
        self._url, self._key = address._replace(query="").geturl(), key_for(address, options)
        self._local = is_loopback(address)
        fields = {"model": name, "temperature": options.temperature, "max_completion_tokens": options.max_new_tokens}
        self._body = {key: value for key, value in fields.items() if value is not None} | options.extra_body
        route = address._replace(path=f"{address.path}/chat/completions")
        self._transport = Transport(route, headers_for(address, self._key), options)
        self._lock = threading.Lock()
        self._failures_in_a_row = 0
        self._gave_up: ModelError | None = None

    def stage(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Encodes the pictures ahead, so that no request waits for that and no latency includes it."""
        images, prompt = inputs.values()
        parts = [self._image_part(image) if isinstance(image, np.ndarray) else image for image in images]
        return {"images": parts, "prompt": prompt}

    def predict(self, calls: Sequence[Call]) -> Sequence[Any]:
        return [self._ask(*self.stage(call.inputs).values()) for call in calls]

    def facts(self) -> dict[str, Any]:
        return {"endpoint": redact(self._url), "concurrency": self.concurrency}

    def close(self) -> None:
        self._transport.close()

    def _ask(self, image_parts: Sequence[dict[str, Any]], prompt: str) -> dict[str, Any]:
        if self._gave_up:
            raise ModelError(self._gave_up.message, self._gave_up.hint)
        body = self._post(conversation(image_parts, prompt, self._options.system_prompt))
        try:
            reply = _reply(body)
        except (ValueError, RecursionError) as error:
            shown = self._shown(body.decode(errors="replace"))
            raise self._failure(f"sent no chat completion ({error}): {shown}", "Check base_url.") from None
        with self._lock:
            self._failures_in_a_row = 0
        return {**reply, "text": self._without_key(reply["text"])}

    def _image_part(self, image: NDArray[np.uint8]) -> dict[str, Any]:
        """Lossless, and at the size that the model declares, so that what a prompt says of pixels is true."""
        height, width = self._resize(*image.shape[:2]).content_hw
        if (height, width) != image.shape[:2]:
            from PIL import Image

            image = np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.LANCZOS))
        # Compressing takes 12 ms a VGA frame, which pays only over a network.
        filters = imagecodecs.PNG.FILTER
        level, row_filter = (0, filters.NONE) if self._local else (1, filters.SUB)
        png = imagecodecs.png_encode(np.ascontiguousarray(image), level=level, filter=row_filter)
        # Raw, or the encoder would search each picture's megabyte for characters to escape, holding the GIL.
        url = msgspec.Raw(b"".join((b'"data:image/png;base64,', pybase64.b64encode(png), b'"')))
        return {"type": "image_url", "image_url": {"url": url}}

    def _post(self, messages: list[dict[str, Any]]) -> bytes:
        try:
            status, body = self._transport.post(msgspec.json.encode({**self._body, "messages": messages}))
        except TimeoutError:
            what = f"gave no reply within {self._options.timeout:g} s"
            raise self._failure(what, "Raise --model-option=timeout=S.") from None
        except TransportError as error:
            raise self._failure(f"could not be read: {self._shown(str(error))}", "Check that it is running.") from None
        if status >= 300:
            redirect = "Redirects are not followed: give the final address." if status < 400 else "Check the server."
            raise self._failure(
                f"answered HTTP {status}: {self._shown(body.decode(errors='replace'))}",
                _HINTS.get(status, redirect),
                counts=status not in _FAULTS_OF_ONE_REQUEST,
            )
        return body

    def _failure(self, what: str, hint: str, counts: bool = True) -> ModelError:
        """A server that is down would otherwise cost every remaining sample its retries."""
        message, hint = f"The server at {self._url} {what}.", f"{hint} {_RESUME}"
        with self._lock:
            self._failures_in_a_row += counts
            if self._failures_in_a_row >= max(FAILURES_BEFORE_GIVING_UP, 2 * self.concurrency) and not self._gave_up:
                self._gave_up = ModelError(f"Not sent, after many failures in a row. {message}", hint)
        return ModelError(message, hint)

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, HIDDEN) if self._key and len(self._key) >= _SHORTEST_REAL_KEY else text

    def _shown(self, text: str) -> str:
        """The key is hidden before the text is cut, since a part of it would not be recognised."""
        return " ".join(redact(self._without_key(text)).split())[:_SHOWN_CHARACTERS]
