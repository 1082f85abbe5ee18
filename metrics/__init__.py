"""Pure arithmetic on arrays, each formula once, with its worked examples."""
