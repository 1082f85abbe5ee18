"""Whatever the files hold, listing gives tasks or a `ConfigError`, and soon."""

import contextlib
import itertools
import re
from pathlib import Path

import pytest
import yaml
from damage import generators, with_edits, with_odd_value
from harness import python, write

from plumbench import ConfigError
from plumbench.tasks.yaml_tasks import tasks_in
from plumbench.tasks.yaml_tasks.files import MAX_FILE_BYTES, MAX_INCLUDE_DEPTH, Reader

BASE = """\
dataset_path: rows
dataset_kwargs: {data_files: {test: [a.jsonl]}, revision: main}
tag: [one, two]
doc_to_visual: image
doc_to_text: "{{ question }}"
doc_to_target: answer
metric_list:
  - {metric: exact_match, aggregation: mean, higher_is_better: true}
lmms_eval_specific_kwargs: {default: &shared {reshape_image_hw: [8, 8]}, other: {<<: *shared, size: 1.5}}
"""


def use(folder="."):
    with contextlib.suppress(ConfigError):
        for task in tasks_in(Path(folder).absolute()):
            task.make_scorer().conditions()


def test_fuzzed_text_and_values():
    pieces = [*"[]{}:,-&*!?|>'\"#\n\t \0", "!function ", "!!bool ", "!!binary ", "<<: ", "2001-13-45", "---\n", ""]
    sound = yaml.safe_load(BASE) | {"task": "a", "include": []}
    for rng in generators(60):
        write("a.yaml", with_edits(f"task: a\n{BASE}", pieces, rng))
        use()
        write("a.yaml", yaml.safe_dump(with_odd_value(sound, rng)))
        use()


def test_fuzzed_includes_merge_as_the_rule_says():
    def expected(name, chain=()):
        if name in chain:
            raise RecursionError
        inherited = [expected(other, (*chain, name)) for other in includes[name]]
        return next((tag for tag in (tags[name], *inherited) if tag), None)

    names = [f"{k}.yaml" for k in range(5)]
    for rng in generators(40):
        includes = {name: [n for n in names if rng.random() < (0.5 if n > name else 0.03)] for name in names}
        includes = {name: rng.sample(others, len(others)) for name, others in includes.items()}
        tags = {name: name * (rng.random() < 0.4) for name in names}
        for name in names:
            spelt = [rng.choice(("", "./", "x/../", ".\\")) + other for other in includes[name]]
            write(name, yaml.safe_dump({"task": "a", "include": spelt} | ({"tag": name} if tags[name] else {})))
        try:
            tag = expected(names[0])
        except RecursionError:
            with pytest.raises(ConfigError, match="include each other"):
                Reader().task_in(names[0])
        else:
            assert Reader().task_in(names[0]).get("tag", [None])[0] == tag


def test_includes_nest_to_their_limit():
    for number in range(MAX_INCLUDE_DEPTH + 1):
        write(f"{number}.yaml", f"include: [{number + 1}.yaml, {number + 1}.yaml]")
    write(f"{MAX_INCLUDE_DEPTH + 1}.yaml", "task: deep")
    assert Reader().task_in("1.yaml")["task"].value == "deep"
    with pytest.raises(ConfigError, match="more than 32 deep"):
        Reader().task_in("0.yaml")


def test_anchors_and_merge_keys_read_as_in_pyyaml():
    merged = Reader().task_in(str(write("a.yaml", f"task: a\n{BASE}")))
    assert {key: setting.value for key, setting in merged.items()} == yaml.safe_load(f"task: a\n{BASE}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    Path("My Tâche.YML").write_text(f"task: tâche\n{BASE}", encoding, newline="\r\n")
    write("._My Tâche.YML", "\0task")
    assert [task.name for task in tasks_in(Path().absolute())] == ["tâche"]


def test_a_key_that_is_repeated_at_any_depth_is_refused():
    write("a.yaml", "task: a\n" + BASE.replace("true}", "true, higher_is_better: false}"))
    with pytest.raises(ConfigError, match='"higher_is_better" is there twice'):
        tasks_in(Path("a.yaml"))


def test_files_past_the_limits_are_refused_under_a_cap():
    def doubling(form):
        links = (f"  {b}: &{b} {form.format(f'*{a}, ' * 9)}" for a, b in itertools.pairwise("abcdefghijklmnop"))
        return "\n  a: &a {x: 1}\n" + "\n".join(links)

    values = [doubling("[{}]"), doubling("{{<<: [{}]}}"), "&a [*a]", "[" * 9000, "x" * MAX_FILE_BYTES]
    for number, value in enumerate(values):
        write(f"{number}.yaml", f"task: a\nlmms_eval_specific_kwargs: {value}")
    script = """
import resource, psutil
from plumbench import ConfigError
from plumbench.tasks.yaml_tasks.files import Reader
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (300 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for number in range(5):
    try:
        Reader().task_in(f"{number}.yaml")
    except ConfigError as error:
        print(error.message)
"""
    output = python("-c", script).output
    assert re.findall(r"100,000 values|32 levels|256 KiB", output) == [
        *["100,000 values"] * 2,
        *["32 levels"] * 2,
        "256 KiB",
    ]
