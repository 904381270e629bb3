"""Fuzzing of the code that reads what cannot be trusted. A target has `SEEDS`, `check` and `mutate`."""
