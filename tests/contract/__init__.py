"""What sandhost promises under every interface and on both databases, tested only from outside."""
