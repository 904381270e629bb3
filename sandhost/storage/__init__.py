"""What outlasts a host: policies' state, the decision log, and the last good version of each file."""
