"""The one path: plan, decode ahead, predict, validate, score, store, aggregate."""
