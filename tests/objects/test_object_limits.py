"""Past each limit, the refusal needs little memory and time."""

import resource

from harness import python, write
from object_data import draw_pictures, small_coco, write_json

SCRIPT = """
from plumbench import PlumbenchError, RunConfig, get_task_spec

for task, data, results in {cases}:
    try:
        config = RunConfig(data=data, model=f"predictions:{{results}}", no_pictures=True)
        result = get_task_spec(task).run(config).result
        print(result.counts.scored, "scored:", repr(result.problems[0].message))
    except PlumbenchError as error:
        print(repr(error.message))
"""


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def test_oversized_files_are_refused_under_a_cap():
    row = {"image_id": 1, "category_id": 7, "bbox": [1, 1, 5, 5], "score": 1}
    write_json("crowded.json", {**small_coco(), "annotations": [row] * 20_000})
    write_json("flood.json", [row] * 20_000)
    write("deep.json", '[{"note": ' + "[" * 100_000)
    write("crowd/gt.txt", "\n".join(f"1,{id_},1,1,5,5" for id_ in range(30_000)))
    write("crowd.txt", "\n".join(f"1,{id_},1,1,5,5" for id_ in range(9_000)))
    write("long/gt.txt", "999999999,1,1,1,5,5")
    draw_pictures(small_coco(), "set/images", ids=[1])
    write("set/labels/1.txt", "")
    aliases = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    write("set/aliases.yaml", f"a0: &a0 [cup]\n{aliases}names: *a60")
    write("set/deep.yaml", "names: " + "[" * 2000)
    write("set/many.yaml", "nc: 9999999999")
    cases = {
        ("object_detection", "crowded.json", "flood.json"): "2 scored: 'PredictionError: 20,000 predictions",
        ("object_detection", "crowded.json", "deep.json"): "recursion",
        ("object_tracking", "crowd", "crowd.txt"): "25,000,000 pairs",
        ("object_tracking", "long", "crowd.txt"): "200,000 frames",
        ("object_detection", "set/aliases.yaml", "flood.json"): "and a name, got",
        ("object_detection", "set/deep.yaml", "flood.json"): "recursion",
        ("object_detection", "set/many.yaml", "flood.json"): "does not name its classes",
    }
    done = python("-c", SCRIPT.format(cases=list(cases)), preexec_fn=cap, env={"OPENBLAS_NUM_THREADS": "1"})
    assert done.code == 0, done.output
    for line, expected in zip(done.output.splitlines(), cases.values(), strict=True):
        assert expected in line
