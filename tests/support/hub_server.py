"""A Hub on the loopback interface, which the real huggingface_hub client can download from."""

import contextlib
import hashlib
import io
import os
import re
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote, urlsplit

_FILE_URL = re.compile(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


def tar_of(members):
    """`members` maps names to bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


class Hub(ThreadingHTTPServer):
    """`faults` maps a path, or "*", to an HTTP status, "gated" or "cut". Tars are redirected, as large files are."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.branches, self.faults, self.requests = {}, {}, {}, []
        self.xet = False

    def publish(self, repo_id, commit, files):
        """`files` maps paths to bytes, and may be changed afterwards. The commit becomes the head of main."""
        self.commits[repo_id, commit], self.branches[repo_id, "main"] = files, commit
        return files

    def downloads(self, suffix=""):
        return sorted(path for method, path in self.requests if method == "GET" and path.endswith(suffix))


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, match = self.server, _FILE_URL.fullmatch(urlsplit(self.path).path)
        if not match:
            hub.requests.append((self.command, self.path))
            return self._reply(404)
        repo_id, revision, path = map(unquote, match.groups())
        hub.requests.append((self.command, path))
        commit, fault = hub.branches.get((repo_id, revision), revision), hub.faults.get(path, hub.faults.get("*"))
        if fault == "gated":
            return self._reply(403, {"X-Error-Code": "GatedRepo"})
        if isinstance(fault, int):
            return self._reply(fault)
        if (repo_id, "main") not in hub.branches:
            return self._reply(401, {"X-Error-Code": "RepoNotFound"})
        if (repo_id, commit) not in hub.commits:
            return self._reply(404, {"X-Error-Code": "RevisionNotFound"})
        if (data := hub.commits[repo_id, commit].get(path)) is None:
            return self._reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        digest = hashlib.sha256(data).hexdigest()
        headers = {"X-Repo-Commit": commit, "ETag": f'"{digest}"'}
        if hub.xet:
            headers |= {"X-Xet-Hash": digest, "X-Xet-Refresh-Route": f"{hub.url}/xet"}
        if path.endswith(".tar") and not urlsplit(self.path).query:
            linked = {"X-Linked-ETag": f'"{digest}"', "X-Linked-Size": str(len(data))}
            signed = f"{hub.url}{self.path}?signature=1"
            return self._reply(302, {**headers, **linked, "Location": signed})
        self._reply(200, headers, len(data))
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)
        return None

    do_GET = do_HEAD  # noqa: N815

    def _reply(self, status, headers=None, size=0):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(size)}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """A `Hub` that this process and its children use, with no token and no proxy."""
    from huggingface_hub import hf_hub_url

    hub = Hub()
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    try:
        with (
            mock.patch.multiple(
                "huggingface_hub.constants",
                ENDPOINT=hub.url,
                HUGGINGFACE_CO_URL_TEMPLATE=hub.url + "/{repo_id}/resolve/{revision}/{filename}",
                HF_HUB_OFFLINE=False,
                HF_HUB_DISABLE_IMPLICIT_TOKEN=True,
                HF_HUB_DISABLE_TELEMETRY=True,
            ),
            mock.patch.dict(os.environ, settings, HF_HUB_OFFLINE="0", no_proxy="127.0.0.1"),
        ):
            assert hf_hub_url("org/name", "file", endpoint=hub.url).startswith(hub.url)
            yield hub
    finally:
        hub.shutdown()
        hub.server_close()
