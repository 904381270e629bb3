"""What outlasts the host: policy state, and the last good version of each policy and of the config."""
