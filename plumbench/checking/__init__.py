"""`plumbench check`: whether a task is done, and what its author should fix."""
