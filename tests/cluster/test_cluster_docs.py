import re
import shlex
from pathlib import Path

import harness


def test_the_example_of_parts_runs():
    example = re.search(r"```sh\n(.*?)```", (harness.CHECKOUT / "docs" / "clusters.md").read_text(), re.DOTALL)[1]
    for line in example.splitlines():
        finished = harness.command(*shlex.split(line)[1:])
        assert finished.code == 0, finished.output
    assert {(run["counts"]["scored"], run["data_facts"]["merged_parts"]) for run in finished.runs} == {(432, 2)}
    assert Path("baseline.json").exists()
