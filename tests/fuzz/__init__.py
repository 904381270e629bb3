"""Fuzzing of the code that reads what cannot be trusted. A target has `SEEDS`, `check` and `mutate`."""

TARGETS = "frames payloads shell powershell recipes patches secrets redaction chat configs globs".split()
