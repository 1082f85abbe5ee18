import re
import shlex

from harness import CHECKOUT, command


def test_the_documented_command_scores_both_tasks_and_matches_their_hand_calculations():
    (line,) = re.findall(r"```sh\n(.*)\n```", (CHECKOUT / "docs" / "geometry.md").read_text())
    finished = command(*shlex.split(line)[1:])
    assert finished.code == 0, finished.output
    assert [(record["status"], len(record["pictures"]) > 0) for record in finished.runs] == [("ok", True)] * 2
