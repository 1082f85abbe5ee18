import time
import types

import pytest
from hub_server import serving
from rpx_copy import publish_rpx


@pytest.fixture
def hub(monkeypatch):
    for name in ("RPX_HF_REPO", "RPX_HF_REVISION"):
        monkeypatch.delenv(name, raising=False)
    with serving() as server:
        yield server


@pytest.fixture
def rpx(hub):
    """The files of a small copy of RPX, which `hub` serves."""
    return publish_rpx(hub)


@pytest.fixture
def no_waiting(monkeypatch):
    """The client pauses between its retries."""
    clock = types.SimpleNamespace(**{**vars(time), "sleep": lambda seconds: None})
    for module in ("huggingface_hub.file_download", "huggingface_hub.utils._http"):
        monkeypatch.setattr(f"{module}.time", clock)
