import re
import runpy
import shlex
from pathlib import Path

import harness

from plumbench import download_split


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (harness.CHECKOUT / "docs" / "hub.md").read_text(), re.DOTALL)


def test_the_examples_run(hub, rpx, capsys):
    for line in examples("sh")[0].splitlines():
        finished = harness.command(*shlex.split(line)[1:])
        assert finished.code == 0, finished.output
    assert "hub/IRVLUTD/RPX" in finished.output
    hub.requests.clear()
    Path("example.py").write_text("\n".join(examples("python")))
    runpy.run_path("example.py")["test_depth_is_in_metres"](download_split)
    assert capsys.readouterr().out.startswith("10 51432e5d")
