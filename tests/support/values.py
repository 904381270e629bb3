import json

from hypothesis import given, settings
from hypothesis import strategies as st

_scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
json_values = st.recursive(_scalars, lambda inner: st.lists(inner, max_size=30) | st.dictionaries(st.text(), inner))


def examples(strategy, count=100):
    """The same ones in each run."""
    found = []
    settings(max_examples=count)(given(strategy)(lambda value: found.append(value)))()
    return found


def exactly(value):
    """Tells 1 from 1.0 and from true, which `==` does not."""
    return json.dumps(value, sort_keys=True)
