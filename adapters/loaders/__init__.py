"""One module per kind of `--model` value. Each has `recognise(spec) -> Model | None`; the first by `PRIORITY` wins.

All are imported on every run, and recognising happens at collection, so they load no weights and no heavy library.
"""
