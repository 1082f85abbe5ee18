"""One module per subcommand. Its docstring is its help; it has `add_arguments(parser)` and `main(arguments) -> int`.

All are imported for `plumbench --help`, so each imports what it needs inside `main`.
"""
