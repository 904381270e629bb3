# `ctx`, and the entries that the worker calls. The worker supplies the names that start with `host_`, and the frozen
# CONFIG, HOST_FOLDERS and HOST_CALLS. The host enforces permissions and limits.

_LEVELS = {"debug": "debug", "info": "info", "warn": "warn", "warning": "warn", "error": "error"}
_NUMBERS = ("int", "float")

def _expect(value, kind, what):
    if type(value) != kind:
        fail("%s must be a %s, not %s" % (what, kind, type(value)))

def _log(level):
    return lambda *words: host_say("log", level, " ".join([str(word) for word in words]))

print = _log("info")
_LOGGER = struct(debug = _log("debug"), info = print, warn = _log("warn"), error = _log("error"))

def _notify(level, text):
    if level not in _LEVELS:
        fail('ctx.notify takes a level ("info", "warn" or "error"), then the text')
    _expect(text, "string", "ctx.notify: the text")
    host_say("notify", _LEVELS[level], text)

def _emit(text):
    _expect(text, "string", "ctx.emit: the text")
    host_say("emit", "info", text)

def _host_call(name, parameters):
    """A parameter is [name, type, label, optional]."""
    def call(*positional, **keywords):
        if len(positional) > len(parameters):
            fail("ctx.%s takes at most %d arguments" % (name, len(parameters)))
        arguments = {parameter[0]: value for parameter, value in zip(parameters, positional)}
        for key, kind, label, is_optional in parameters:
            if key in keywords:
                arguments[key] = keywords.pop(key)
            value = arguments.get(key)
            is_fine = kind == "any" or (value == None and is_optional) or (kind == "number" and type(value) in _NUMBERS)
            if not is_fine:
                _expect(value, "dict" if kind == "table" else kind, "ctx.%s: %s" % (name, label))
        if keywords and parameters[-1][1] != "table":
            fail("ctx.%s has no parameter %r" % (name, keywords.keys()[0]))
        if keywords:
            arguments[parameters[-1][0]] = dict(arguments.get(parameters[-1][0]) or {}, **keywords)
        return host_ask(name, arguments)

    return call

def _host_member(name, signature):
    """A group, such as `shared`, has its calls by name."""
    if type(signature) == "list":
        return _host_call(name, signature)
    return struct(**{key: _host_call(name + "." + key, parameters) for key, parameters in signature.items()})

_HOST_CALLS = {name: _host_member(name, signature) for name, signature in HOST_CALLS.items()}

def _context(who, state, aborted, handlers):
    def register(spec, handler):
        _expect(spec, "dict", "ctx.registerCommand: the first argument")
        _expect(spec.get("verb"), "string", "ctx.registerCommand: the verb")
        _expect(handler, "function", "ctx.registerCommand: the handler")
        handlers[spec["verb"]] = handler
        host_register(spec)

    raw = []

    def read_raw():
        if not raw:
            raw.append(host_ask("raw", {}))
        return raw[0]

    return struct(
        sessionId = who.get("sessionId"),
        cwd = who.get("cwd"),
        home = who.get("home"),
        agent = who.get("agent"),
        project = struct(root = who["project"].get("root"), branch = who["project"].get("branch")),
        can = struct(**who["can"]),
        config = CONFIG,
        hostFolders = HOST_FOLDERS,
        state = state,
        logger = _LOGGER,
        notify = _notify,
        emit = _emit,
        registerCommand = register,
        signal = struct(aborted = aborted),
        granted = host_holds,
        raw = read_raw,
        now = host_now,
        **_HOST_CALLS
    )

def _types_of(members):
    return {str(key): type(value) for key, value in members.items()}

def _describe(policy):
    if type(policy) != "dict":
        fail('"policy" must be a dict, not a %s' % type(policy))
    described = {"keys": _types_of(policy)}
    if type(policy.get("hooks")) == "dict":
        described["hooks"] = _types_of(policy["hooks"])
    for key, kind in (("description", "string"), ("permissions", "list"), ("settings", "dict"), ("match", "dict")):
        if type(policy.get(key)) == kind:
            described[key] = policy[key]
    return described

def _follow(value, path):
    for key in path:
        value = value[key]
    return value

def _enter(policy, handlers, entry, name, who, event, repeats, state, aborted):
    # A long text that the event holds twice was sent once.
    for target, origin in repeats:
        _follow(event, target[:-1])[target[-1]] = _follow(event, origin)
    if entry == "describe":
        return _describe(policy)
    if entry == "data":
        return policy
    ctx = _context(who, state, aborted, handlers)
    if entry == "setup":
        policy["setup"](ctx)
        return None
    if entry == "command":
        return handlers[name](event, ctx)
    answer = policy["hooks"][name](event, ctx)
    return answer if entry == "hook" or answer == None else True

def run(policy, call, origin, is_large):
    """Returns the result and the state. For a command, `origin` is the call that registered it."""
    if is_large:
        host_unpacked()
    handlers = {}
    if origin:
        # Nothing that a call makes outlives it, so the handler has to be made again.
        _enter(policy, handlers, *origin)
        host_recalled()
    answer = _enter(policy, handlers, *call)
    if is_large:
        host_finished()
    return [answer, call[5]]

def shell_of(parse, event, ctx):
    tool = event.get("tool", {})
    return parse(tool.get("command", ""), tool.get("cwd", ctx.cwd), ctx.home, ctx.project.root, tool.get("language"))
