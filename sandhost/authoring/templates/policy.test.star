cases = [
    {"command": "npm publish", "expect": "block", "reason": "Push a tag"},
    {"name": "behind a wrapper", "command": "cd pkg && sudo npm publish --tag next", "expect": "block"},
    {"name": "text is not a command", "command": "echo 'npm publish'", "expect": "continue"},
]
