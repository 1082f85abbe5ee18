import re
import shlex

import harness
import numpy as np
from chat_server import completion, serving
from questions import RIGHT


def page(name):
    return (harness.CHECKOUT / "docs" / name).read_text()


def test_the_documented_function_answers_the_documented_question():
    harness.write("my_model.py", re.search(r"```python\n(.*?)```", page("language-models.md"), re.DOTALL)[1])
    harness.write("mine.jsonl", re.search(r"```json\n(.*?)```", page("vqa.md"), re.DOTALL)[1])
    harness.save_png("desk.png", np.zeros((480, 640, 3), np.uint8))
    result = harness.run("vqa", model="my_model.py:answer", data="mine.jsonl").result
    assert result.metrics["bbox_accuracy_at_0_75"].value == 1


def test_the_documented_endpoint_command():
    line = re.search(r"plumbench (bench vqa --model=openai:.*)", page("language-models.md"))[1]
    with serving(lambda request: completion(RIGHT)) as server:
        arguments = shlex.split(re.sub(r"http://\S+", server.url, line))
        finished = harness.command(*arguments, "--limit=10", env={"OPENAI_API_KEY": ""})
    assert finished.code == 0, finished.output
    assert finished.runs[0]["details"]["replies"]["input_tokens"] == 100 * len(server.requests) == 1000
