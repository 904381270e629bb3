package rule

default decision := {"verdict": "continue"}

decision := {"verdict": "block", "reason": "no recursive deletes"} if {
	contains(input.event.toolCall.rawInput.command, "rm -rf")
}
