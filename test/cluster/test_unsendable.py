"""An item that cannot be sent to the client is blamed, and its neighbours go."""

import pytest
from harness import Queue, raises_sqlstate

CLAIMS = {
    "rows": "SELECT id, payload::text, key FROM claim('q', 10)",
    "arrays": "SELECT unnest(ids), payloads::text, keys FROM claim_batch('q', 10)",
}


def claim_all(sql, claim):
    ids = []
    while more := sql.column(claim):
        ids += more
    return ids


def test_a_payload_whose_text_is_too_large(sql):
    queue = Queue(sql).create(ttl="1 hour")
    for _ in range(2):
        queue.enqueue()
        queue.sql.rows("SELECT enqueue('q', to_jsonb(array_fill(1e131071, '{8200}')))")
    queue.enqueue("x" * 100_000)
    assert queue.sql.column(CLAIMS["rows"]) == [1]
    assert queue.sql.column(CLAIMS["rows"]) == [3]
    assert claim_all(queue.sql, CLAIMS["arrays"]) == [5]
    assert queue.sql.column("SELECT id FROM dead_letters WHERE error ~ '1 GB' ORDER BY 1") == [2, 4]
    queue.assert_sound()


@pytest.mark.parametrize("form", CLAIMS)
@pytest.mark.parametrize("encoding", ["WIN1252", "SQL_ASCII"])
def test_a_byte_that_is_no_character(shared_cluster, db, encoding, form):
    options = f"ENCODING {encoding} TEMPLATE template0"
    other = shared_cluster.create_database(f"{db.name}_other", options=options)
    queue = Queue(other.connect(client_encoding="UTF8")).create()
    queue.sql.rows(r"""
        SELECT enqueue('q', payload) FROM unnest(ARRAY[
            to_jsonb(E'\x81'::text), to_jsonb(repeat('é', 3000)), jsonb_build_object(E'\x81', 1),
            jsonb_build_array(ARRAY[repeat('é', 3000) || E'\x81']), '5']) AS payload""")
    queue.call("submit", r"SELECT key, '' AS input FROM unnest(ARRAY[E'\x81', 'k']) AS key")
    assert claim_all(queue.sql, CLAIMS[form]) == [2, 5, 7]
    blamed = "SELECT id FROM dead_letters WHERE error ~ 'encoding UTF8' ORDER BY 1"
    assert queue.sql.column(blamed) == [1, 3, 4, 6]
    queue.assert_sound()


@pytest.mark.parametrize("encoding", ["WIN1252", "SQL_ASCII"])
def test_params_that_no_worker_could_read(shared_cluster, db, encoding):
    options = f"ENCODING {encoding} TEMPLATE template0"
    other = shared_cluster.create_database(f"{db.name}_other", options=options)
    sql = Queue(other.connect(client_encoding="UTF8")).create().sql
    submit = """SELECT submit('q', 'SELECT 1 AS key, ''x'' AS input',
        params => jsonb_build_object('a', {}))"""
    for value in (r"E'\x81'", "array_fill(1e131071, '{8200}')"):
        with raises_sqlstate("22023", "params cannot be sent"):
            sql.rows(submit.format(value))
    sql.rows(submit.format("'é'"))
    assert sql.column("SELECT params FROM jobs") == [{"a": "é"}]


def test_a_client_with_a_narrow_encoding_leaves_the_item_for_another(db, queue):
    queue.call("alter_queue", backoff="200 ms", max_in_flight=1)
    queue.enqueue("€")
    queue.enqueue("é")
    ((token, payload),) = db.connect(client_encoding="LATIN1").rows(
        "SELECT lease, payload::text FROM claim('q', 2)"
    )
    assert payload == '"é"'
    queue.call("complete", token)
    lease = queue.claim()
    assert (lease.ids, lease.attempts) == ([1], [2])
