"""`-k`, with one change: a word that is part of a task's name is matched against task names alone.

Otherwise `-k depth` would select every task of a model called depth-anything.
"""

import itertools
import re
from collections.abc import Callable, Iterable

_TOKEN = re.compile(r"[()]|[^\s()]+")
_SYNTAX = {"(", ")", "and", "or", "not"}
_MOST_OPEN_WORDS = 10


class KeywordFilter:
    def __init__(self, expression: str, task_names: Iterable[str]) -> None:
        self._tokens = _TOKEN.findall(expression)
        words = {token.lower() for token in self._tokens if token not in _SYNTAX}
        names = [name.lower() for name in task_names]
        self._task_words = {word for word in words if any(word in name for name in names)}
        self._other_words = sorted(words - self._task_words)

    def names(self, task: str) -> bool:
        return any(word in task.lower() for word in self._task_words)

    def may_select(self, task: str) -> bool:
        """Whether some item of the task could be selected."""
        if len(self._other_words) > _MOST_OPEN_WORDS:
            return True
        subsets = itertools.product(*(((), (word,)) for word in self._other_words))
        return any(self._holds(task, set(itertools.chain(*subset)).__contains__) for subset in subsets)

    def selects(self, task: str, keywords: Iterable[str]) -> bool:
        names = [keyword.lower() for keyword in keywords]
        return self._holds(task, lambda word: any(word in name for name in names))

    def _holds(self, task: str, matches: Callable[[str], bool]) -> bool:
        def value(word: str) -> bool:
            return word in task.lower() if word in self._task_words else matches(word)

        # Only brackets, operators, True and False reach eval.
        source = " ".join(token if token in _SYNTAX else str(value(token.lower())) for token in self._tokens)
        try:
            return bool(eval(source or "True", {"__builtins__": {}}))
        except (SyntaxError, TypeError):
            return True  # pytest reports the malformed expression
