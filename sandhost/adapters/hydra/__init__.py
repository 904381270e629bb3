"""sandhost as a transformer of the hydra-acp daemon."""
