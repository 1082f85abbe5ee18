"""Replies that a hook cannot read, under aggregators of the user's own."""

import pytest
from harness import run, write
from scans import write_lines

from plumbench.registry import load_tasks_from

HOOKS = """
import statistics
import numpy as np

def nothing(doc): return []
def flagged(doc, replies):
    readable = replies[0].isdecimal()
    return {{"m": {{"success": readable, "error": abs(int(replies[0]) - 2) if readable else None}}}}
def nan(doc, replies): return {{"m": abs(int(replies[0]) - 2) if replies[0].isdecimal() else np.nan}}
def aggregate(results):
    v = [r["error"] for r in results if isinstance(r, dict) and r["success"]]
    return {}
"""
TASK = """
task: t
dataset_path: rows.jsonl
doc_to_visual: !function hooks.nothing
doc_to_text: id
doc_to_target: id
process_results: !function hooks.{}
metric_list: [{{metric: m, aggregation: !function hooks.aggregate, higher_is_better: {}}}]
"""


def scorer(formula, higher, hook="flagged"):
    write("hooks.py", HOOKS.format(formula))
    write_lines("rows.jsonl", [{"id": k} for k in range(8)])
    load_tasks_from([write("t.yaml", TASK.format(hook, higher))])
    return lambda replies, **options: run("t", model=lambda images, prompt: replies[int(prompt)], **options).result


@pytest.mark.parametrize(
    ("formula", "higher", "hook"),
    [
        ("sum(v) / len(v) if v else 0.0", False, "flagged"),
        ("sum(v) / len(v) if v else 0.5", False, "flagged"),
        ("sum(v) / len(results)", False, "flagged"),
        ("sum(v)", False, "flagged"),
        ("statistics.mean(v)", False, "flagged"),
        ("np.percentile(v, 95)", False, "flagged"),
        ("np.nanmean(results)", False, "nan"),
        ("v.count(0) / len(v) if v else 0.0", True, "flagged"),
    ],
)
def test_skipping_does_not_help_a_gate(formula, higher, hook):
    score = scorer(formula, higher, hook)
    score("22333333", save_baseline="base.json")
    picky = score("22??????", baseline="base.json")
    assert (picky.status, picky.metrics["m"].count, picky.gates[0].verdict) == ("ok", 2, "fail")
    assert "no value on 6 samples" in picky.gates[0].message
    assert score("????????", baseline="base.json").gates[0].verdict == "fail"
    assert score("22??????", tolerance=["m>=-9" if higher else "m<=9"]).gates[0].verdict == "fail"


@pytest.mark.parametrize(
    ("formula", "higher", "values"),
    [
        ("len(v) / len(results)", True, [0.5, 0.25, 0]),
        ("v.count(0) / max(len(results), 1)", True, [0.25, 0, 0]),
        ("v.count(0)", True, [2, 0, 0]),
        ("1 - v.count(0) / len(results)", False, [0.75, 1, 1]),
        ("np.mean([r['error'] if r['success'] else 9 for r in results])", False, [4.75, 7, 9]),
    ],
)
def test_scores_that_count_a_failure_as_wrong_keep_every_sample(formula, higher, values):
    score = scorer(formula, higher)
    found = [score(replies).metrics["m"] for replies in ("2233????", "33??????", "????????")]
    assert [(own.value, own.count) for own in found] == [(value, 8) for value in values]
    score("??22????", save_baseline="base.json")
    assert score("?2222222", baseline="base.json", on_inconclusive="estimate").passed


def test_a_best_score_of_0_is_not_taken_for_a_rate_of_0():
    score = scorer("-sum(v) / len(v) if v else 0.0", higher=True)
    score("22333333", save_baseline="base.json")
    for replies in ("22??????", "????????"):
        assert "it has no value on" in score(replies, baseline="base.json").gates[0].message
