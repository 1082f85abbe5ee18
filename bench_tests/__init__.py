"""The suite that users run. The plugin parametrizes it."""
