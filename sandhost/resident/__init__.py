"""The host that stays up between hook calls, on a private Unix socket."""
