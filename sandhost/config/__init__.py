"""`config.toml`, and which policies it makes active."""
