"""From a table of samples to scores, intervals, gates and readiness."""
