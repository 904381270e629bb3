"""Changes one place in a tree of lists and dicts."""

import copy


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


def parts_of(trees):
    """The keys and the values that occur in them."""
    found = [place for tree in trees for place in places(tree)]
    return [key for _, key in found if isinstance(key, str)], [holder[key] for holder, key in found]


ODD = [
    None,
    True,
    False,
    0,
    -1,
    2**70,
    1.5,
    "",
    " ",
    "\0",
    "\u202e",
    "{",
    "[1",
    "²",
    "x" * 300,
    [],
    {},
    [[]],
    [{}],
    [None],
]


def changed(tree, chance, keys, values):
    root = [copy.deepcopy(tree)]
    holder, key = chance.choice(list(places(root)))
    value, how = copy.deepcopy(chance.choice(chance.choice([ODD, values]))), chance.randrange(5)
    if how == 0 and isinstance(holder, dict):
        holder[chance.choice(keys)] = holder.pop(key)
    elif how == 1 and isinstance(holder, dict):
        holder[chance.choice(keys)] = value
    elif how == 2 and holder is not root:
        del holder[key]
    elif how == 3:
        holder[key] = chance.choice([[holder[key]], {chance.choice(keys): holder[key]}])
    else:
        holder[key] = value
    return root[0]
