"""The built-in tasks. Every module here is imported at start-up, so none imports a heavy library at its top.

A module registers its tasks with `register_task`. One that has `tasks_in(path)` is also asked about `--tasks-from`.
"""
