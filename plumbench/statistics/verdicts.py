"""From a difference and a rule to a verdict."""

import math

import numpy as np

from plumbench.record import Gate
from plumbench.statistics.jackknife import CONFIDENCE, MOST_GROUPS, covariance, half_width
from plumbench.statistics.paired import Difference
from plumbench.statistics.rules import Rule
from plumbench.statistics.student import critical_t

MOST_MORE_SCENES = 10**9


def corrected_confidence(comparisons: int) -> float:
    """Bonferroni's correction."""
    return 1 - (1 - CONFIDENCE) / max(comparisons, 1)


def judge(difference: Difference, rule: Rule, confidence: float = CONFIDENCE, on_inconclusive: str = "fail") -> Gate:
    """All of a gate but its message and its worst scenes."""
    share = rule.amount / 100 if rule.form == "percent" else 0.0
    tolerance = rule.amount if rule.form == "absolute" else share * abs(difference.baseline)
    worse_by = difference.worse_by
    gate = Gate(
        metric=rule.subject,
        verdict="inconclusive",
        worse_by=worse_by,
        tolerance=tolerance,
        accepted=False,
        message="",
        rule=str(rule),
        slice=dict(rule.where),
        value=difference.value,
        baseline=None if rule.is_limit else difference.baseline,
        limit=rule.amount if rule.is_limit else None,
        confidence=confidence,
        sampling=difference.groups.sampling,
        notes=list(difference.notes),
    )
    if difference.identical:
        gate.verdict, gate.ci, gate.passing_tolerance = "pass", (0.0, 0.0), 0.0
    elif not difference.no_interval:
        # A relative tolerance moves with the baseline's score, so it is taken off at each deletion.
        half = half_width(difference.deletions - share * np.abs(difference.baselines), confidence)
        plain_half = half_width(difference.deletions, confidence)
        if worse_by + plain_half <= 0:  # what passes with no tolerance passes with any
            half = min(half, plain_half)
        gate.ci = (worse_by - half, worse_by + half)
        gate.verdict = "pass" if gate.ci[1] <= tolerance else "fail" if gate.ci[0] > tolerance else "inconclusive"
        percent = passing_percent(difference, confidence) if rule.form == "percent" else None
        relative = None if percent is None or worse_by + plain_half <= 0 else percent / 100 * abs(difference.baseline)
        gate.passing_tolerance = max(0.0, worse_by + plain_half if relative is None else relative)
        if gate.verdict == "inconclusive" and gate.sampling.unit == "scene":
            gate.more_scenes = _more_scenes(gate.sampling.count, half, abs(worse_by - tolerance), confidence)
    let_through = on_inconclusive == "pass" or (on_inconclusive == "estimate" and worse_by <= tolerance)
    gate.accepted = gate.verdict == "pass" or (gate.verdict == "inconclusive" and let_through)
    return gate


def passing_percent(difference: Difference, confidence: float) -> float | None:
    """The relative tolerance at which the interval's upper end meets it. None if the baseline's score may be 0."""
    worse, base, worses = difference.worse_by, abs(difference.baseline), difference.deletions
    bases, t2 = np.abs(difference.baselines), critical_t(len(worses) - 1, confidence) ** 2
    # The larger root of (x base - worse)^2 = t^2 variance(worses - x bases).
    a = base * base - t2 * covariance(bases, bases)
    b = base * worse - t2 * covariance(bases, worses)
    c = worse * worse - t2 * covariance(worses, worses)
    return 100 * (b + math.sqrt(max(0.0, b * b - a * c))) / a if a > 0 else None


def _more_scenes(scenes: int, half: float, margin: float, confidence: float) -> int | None:
    """Until the interval is narrower than the margin, if new scenes are like these."""

    def t(count: int) -> float:
        return critical_t(min(count, MOST_GROUPS) - 1, confidence)

    spread = half / t(scenes) * math.sqrt(scenes)
    if not t(MOST_GROUPS) * spread < margin * math.sqrt(MOST_MORE_SCENES):
        return None
    needed = max(scenes + 1, math.ceil((t(MOST_GROUPS) * spread / margin) ** 2))
    while t(needed) * spread > margin * math.sqrt(needed):
        needed += 1
    return needed - scenes
