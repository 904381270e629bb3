"""What outlasts the host: policy state, the decision log, and the last good version of each file."""
