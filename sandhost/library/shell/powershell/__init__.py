"""PowerShell, followed into the same commands and files as a POSIX shell line."""
