"""What runs outside the host: the fork server, and the jailed workers that it forks."""
