policy = {"hooks": {"prompt:pre": lambda event, ctx: None}}
