"""Models: functions, torch modules, checkpoints, endpoints, saved predictions and baselines."""
