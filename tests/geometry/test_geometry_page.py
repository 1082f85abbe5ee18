import re
import shlex

import pytest
from harness import CHECKOUT, command

(BLOCK,) = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs" / "geometry.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("line", BLOCK.splitlines())
def test_a_documented_command_scores_and_matches_its_hand_calculations(line):
    finished = command(*shlex.split(line)[1:])
    assert finished.code == 0, finished.output
    assert [record["status"] for record in finished.runs] == ["ok"]
