"""claim_batch writes its payloads' text itself, and that must be PostgreSQL's to the byte."""

import json

from harness import Queue
from hypothesis import example, given, settings
from hypothesis import strategies as st

strings = st.text(st.characters(codec="utf-8", min_codepoint=1)) | st.builds(
    lambda before, byte, after: "x" * before + chr(byte) + "x" * after,
    st.integers(0, 70),
    st.integers(1, 127),
    st.integers(0, 70),
)
documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | strings,
    lambda inner: st.lists(inner) | st.dictionaries(strings, inner),
)


def test_packed_payloads_read_as_jsonb_does(db):
    queue = Queue(db.connect()).create()

    @settings(derandomize=True, database=None, deadline=None)
    @given(st.lists(documents, min_size=1))
    @example([chr(byte) for byte in range(1, 128)])
    @example([[], {}, [[]], [None], [{}, []], {"": {"": []}, "a": 1}, "toasted" * 10_000])
    @example([sign * (10**power + n) for sign in (1, -1) for power in range(19) for n in (-1, 0)])
    @example([json.loads('{"k": [1, ' * depth + "2.0" + "]}" * depth) for depth in (16, 17, 100)])
    def check(payloads):
        texts = [json.dumps(payload) for payload in payloads]
        queue.sql.rows("SELECT enqueue_many('q', %s::jsonb[])", texts)
        # A lease that was left would expire, and its items would turn up in a later example.
        packed = queue.sql.value(
            "SELECT payloads::text[] FROM claim_batch('q', 1000), complete('q', lease)"
        )
        assert packed == queue.sql.value("SELECT %s::jsonb[]::text[]", texts)

    check()
