"""`plumbench check` finds the usual mistakes of a new task, and says what to do."""

import re
from pathlib import Path

import pytest
from harness import write

from plumbench.__main__ import main

CHECK = ["check", "fill_level", "--tasks-from=fill_level_task.py", "--data=bottles"]
NAN_AS_UNDEFINED = "None if np.isnan(level) and true_level > 0.5 else abs(np.nan_to_num(level) - true_level)"
MISTAKES = {
    "no_description": ({'description="How': 'display_name="How'}, "it is described", "description="),
    "wrong_working": ({": 0.25}": ": 0.2}"}, "scores match the hand", "level_error is 0.25, but by hand it is 0.2"),
    "unknown_key": ({'{"level_error"': '{"error"'}, "scores match the hand", "not a metric"),
    "no_working": ({"examples=": "# "}, "scores match the hand", "Add examples="),
    "bare_path": ({"ImageFile(picture)": "picture"}, "the data loads", "such as ImageFile"),
    "repeated_ids": ({"{bottle}/{picture": "{picture"}, "the data loads", 'repeated id "2"'),
    "ignores_its_folder": (
        {"root.glob(": 'type(root)("bottles").glob('},
        "a missing modality",
        "path that it is given",
    ),
    "extra_input": ({'{"rgb":': '{"name": bottle, "rgb":'}, "loader and model agree", r"in order \(name, rgb\)"),
    "wrong_direction": ({'"lower"': '"higher"'}, "a perfect prediction", 'Check better="higher"'),
    "ids_hold_paths": ({'f"{bottle}/{picture.stem}"': "str(picture)"}, "ids survive", "another machine"),
    "random_ids": ({"{picture.stem}": "{np.random.default_rng().random()}"}, "ids survive", "Take ids from the data"),
    "no_validation": ({"validate=like_truth,": ""}, "invalid predictions", "TypeError.*\n.*like_truth"),
    "nan_is_skipped": (
        {
            "validate=like_truth": "validate=lambda x, _: x if isinstance(x, float) else like_truth(x, 0)",
            "abs(level - true_level)": NAN_AS_UNDEFINED,
        },
        "invalid predictions",
        "3 samples excluded",
    ),
    "broadcasts": (
        {
            "validate=like_truth": "validate=lambda x, _: like_truth(x, x)",
            "abs(level - true_level)": "np.mean(abs(level - true_level))",
        },
        "invalid predictions",
        "two extra axes gives no error",
    ),
    "bad_drawing": ({"load=load,": "load=load, draw=lambda *_: 3,"}, "a sample can be drawn", "list of Panel"),
}


def test_a_sound_task_is_done_and_the_project_is_left_alone(bottles, capsys):
    write("plumbench.toml", 'model = "absent.py:f"\nsave_baseline = "baseline.json"\ntolerance = "level_error<=0"\n')
    before = set(Path().iterdir())
    assert main(CHECK) == 0
    shown = capsys.readouterr().out
    assert shown.count("\n  ok ") == 9
    assert "Done: 1 of 1" in shown
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(("edits", "check", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(bottles, capsys, edit, edits, check, advice):
    for old, new in edits.items():
        edit("fill_level_task.py", old, new)
    assert main(CHECK) == 1
    shown = capsys.readouterr().out
    assert re.search(f"FAIL  {check}.*\n( {{10}}.*\n)*? {{10}}.*{advice}", shown), shown
    assert shown.endswith("Not done: fill_level\n")


def test_a_scorer_that_trips_over_a_missing_modality_is_named(capsys, edit):
    scorer = """
class Careless(Scorer):
    def samples(self, dataset):
        return [Sample(r.id, {"rgb": r.fields["rgb"]}, r.fields["mask"]) for r in dataset.records]

def iou("""
    edit("foreground_task.py", "\ndef iou(", f"from plumbench import Sample, Scorer\n{scorer}")
    edit("foreground_task.py", 'truth="mask",', 'truth="mask", scorer=Careless,')
    assert main(["check", "foreground", "--tasks-from=foreground_task.py", "--limit=2"]) == 1
    assert "Data without rgb gives KeyError" in capsys.readouterr().out


def test_an_added_metric_that_points_the_wrong_way_is_named(capsys, edit):
    edit("foreground_metrics.py", 'better="lower"', 'better="higher"')
    assert main(["check", "foreground", "--tasks-from=foreground_metrics.py", "--limit=2"]) == 1
    assert re.search('On "brier", "saturation" scores .* beats', capsys.readouterr().out)


def test_with_no_name_it_checks_the_tasks_that_the_data_serves(bottles, capsys):
    write("level_model.py", "def predict(rgb):\n    return 0.5\n")
    assert main(["check", *CHECK[2:], "--model=level_model.py:predict"]) == 0
    shown = capsys.readouterr().out
    assert re.match("Not checked.*monocular_depth", shown)
    assert "Done: 1 of 1" in shown

    assert main(CHECK[:3]) == 1  # without its data, it cannot be called done
    assert "needs its own data" in capsys.readouterr().out
