"""The host's side of the jail: it starts, talks to, watches and ends workers, and trusts none of them."""
