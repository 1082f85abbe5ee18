"""Posting to one address from many threads, with retries, and with limits on a response's size and time."""

import contextlib
import itertools
import random
import socket
import time
import urllib.request
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from urllib.parse import SplitResult, unquote

import urllib3

from plumbench.adapters.loaders.endpoint import EndpointOptions, is_loopback

MAX_RESPONSE_BYTES = 8 << 20
LONGEST_WAIT_S = 60.0
_FIRST_WAIT_S, _LONGEST_BACKOFF_S = 0.5, 8.0
# urllib3's time-out for connecting also bounds the upload, so a silent host is given up on this way, after 15 s.
_FEW_HANDSHAKES = [(socket.IPPROTO_TCP, socket.TCP_SYNCNT, 3)] if hasattr(socket, "TCP_SYNCNT") else []
_CHUNK_BYTES = 1 << 16
_PASSING_FAULTS = (408, 409, 429)


class TransportError(Exception):
    """No whole response came."""


def wait_before_retry(attempt: int, headers: Mapping[str, str]) -> float:
    """Seconds: what the server asks for, up to a minute, or else a wait that doubles."""
    with contextlib.suppress(KeyError, ValueError):
        return _bounded(float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return _bounded(float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return _bounded(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    # A generator of its own: the global one is seeded for the model.
    return min(_FIRST_WAIT_S * 2.0**attempt, _LONGEST_BACKOFF_S) * random.SystemRandom().uniform(0.75, 1)


def _bounded(seconds: float) -> float:
    return min(max(0.0, seconds), LONGEST_WAIT_S)


def _pool_for(address: SplitResult, size: int) -> urllib3.PoolManager:
    """From this machine to itself, no proxy may take pictures elsewhere."""
    proxies = {} if is_loopback(address) or urllib.request.proxy_bypass(address.netloc) else urllib.request.getproxies()
    socket_options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), *_FEW_HANDSHAKES]
    if not (text := proxies.get(address.scheme) or proxies.get("all")):
        return urllib3.PoolManager(maxsize=size, socket_options=socket_options)
    proxy = urllib3.util.parse_url(text if "://" in text else f"http://{text}")
    login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth))
    return urllib3.ProxyManager(
        proxy._replace(auth=None).url, proxy_headers=login, maxsize=size, socket_options=socket_options
    )


class Transport:
    """urllib3's own retrying reads a failed response without limits, and logs the address with its query."""

    def __init__(self, address: SplitResult, headers: Mapping[str, str], options: EndpointOptions) -> None:
        self._url, self._headers, self._options = address.geturl(), headers, options
        self._pool = _pool_for(address, options.concurrency)

    def post(self, body: bytes) -> tuple[int, bytes]:
        """The last attempt's status and body. Raises `TimeoutError` or `TransportError`."""
        try:
            response = self._first_usable_response(body)
            return response.status, self._read(response)
        except urllib3.exceptions.ReadTimeoutError:
            raise TimeoutError from None
        except urllib3.exceptions.HTTPError as error:
            raise TransportError(f"{type(error).__name__}: {error}") from None

    def close(self) -> None:
        self._pool.clear()

    def _first_usable_response(self, body: bytes) -> urllib3.BaseHTTPResponse:
        for attempt in itertools.count():
            last, stated = attempt == self._options.retries, urllib3.HTTPHeaderDict()
            try:
                response = self._pool.urlopen(
                    "POST",
                    self._url,
                    body=body,
                    headers=self._headers,
                    timeout=self._options.timeout,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
            except urllib3.exceptions.HTTPError:
                if last:
                    raise
            else:
                if last or (response.status < 500 and response.status not in _PASSING_FAULTS):
                    break
                stated = response.headers
                response.close()
            time.sleep(wait_before_retry(attempt, stated))
        return response

    def _read(self, response: urllib3.BaseHTTPResponse) -> bytes:
        """The socket's time-out is for each read, which a server that drips bytes never meets."""
        body, deadline = bytearray(), time.monotonic() + self._options.timeout
        with contextlib.closing(response):  # a connection that was read to its end is back in the pool by then
            while chunk := response.read1(_CHUNK_BYTES):
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise TransportError(f"the response is above the limit of {MAX_RESPONSE_BYTES:,} bytes")
                if time.monotonic() > deadline:
                    raise TimeoutError
        return bytes(body)
