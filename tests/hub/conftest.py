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
