\echo Use "ALTER EXTENSION lease_claim UPDATE" to load this file. \quit

-- A query locks a view and then its tables, so we must too, or we could deadlock with one. These
-- change nothing. They lock just the view, where LOCK would go on to its tables.
ALTER VIEW queues SET (security_barrier);
ALTER VIEW jobs SET (security_barrier);
ALTER VIEW dead_letters SET (security_barrier);

-- Format 2: a row is a block of items whose ids follow on. Each of their fields is either one value
-- that they all share, or an array. A row of format 1 reads as a block of one.
CREATE TYPE stored_block AS (
    last_id bigint,
    due_at timestamptz,
    cost integer,
    payload jsonb,
    data bytea,
    key text,
    dedupe_key text,
    items integer,  -- NULL for one
    due_ats timestamptz[],
    costs integer[],
    payloads jsonb[],
    datas bytea[],
    keys text[],
    first_call_at timestamptz,  -- of a debounced item: the first of the calls that it stands for
    after_id bigint,  -- and the item of its key that it was blocked behind
    first_key bigint,  -- with key_steps, in place of keys that are integers
    key_steps bytea
);

-- The events of format 2.
CREATE TYPE stored_block_event AS (
    kind "char",
    leads boolean,
    job bigint,
    ids int8multirange,
    at timestamptz,
    lease uuid,
    priority integer,
    attempt integer,
    cap integer,
    not_before timestamptz,
    cost bigint,
    ttl_us bigint,
    slices double precision,
    worker text,
    error text,
    not_befores timestamptz[],  -- one for each id, in place of not_before
    follows bigint,  -- the through_id of the last summary, if the ids are not beyond it
    places_ahead bigint,  -- set if it brings items of groups: their ids less their places in order
    revision bigint,  -- orders the events that reschedule an item, of which the last wins
    after_id bigint  -- the item that a blocked one waits for
);

-- This seals the old segments: a queue moves on from any that is not of the newest format.
ALTER TABLE segment ADD format integer NOT NULL DEFAULT 1;

ALTER TABLE dead_item ADD traceback text, ADD place bigint;
CREATE INDEX dead_item_of_group ON dead_item (queue_id, key COLLATE "C", place)
WHERE place IS NOT NULL;

CREATE OR REPLACE VIEW dead_letters WITH (security_barrier) AS
SELECT name COLLATE "default" AS queue, dead_item.id, job, key, payload, data, attempts, error,
    died_at, traceback, CASE WHEN place IS NOT NULL THEN key END AS group_key, dedupe_key
FROM queue JOIN dead_item ON queue_id = queue.id
WHERE has_queue_right(name, 'watch');

ALTER TABLE summary
    ADD skipped bigint NOT NULL DEFAULT 0,
    ADD input_tokens bigint NOT NULL DEFAULT 0,
    ADD output_tokens bigint NOT NULL DEFAULT 0;
ALTER TABLE job_change DROP CONSTRAINT job_change_change_check, ADD CHECK (change IN
    ('paused', 'resumed', 'closed', 'cancelled', 'bookmarked', 'loading', 'loaded'));
ALTER TABLE job_finish
    ADD skipped bigint NOT NULL DEFAULT 0,
    ADD input_tokens bigint NOT NULL DEFAULT 0,
    ADD output_tokens bigint NOT NULL DEFAULT 0;

ALTER TABLE queue
    ADD ordered boolean NOT NULL DEFAULT false,
    ADD fair boolean NOT NULL DEFAULT false,
    ADD group_max_in_flight bigint NOT NULL DEFAULT 0,
    ADD items_per_second double precision NOT NULL DEFAULT 0,
    ADD cost_per_second double precision NOT NULL DEFAULT 0,
    ADD group_items_per_second double precision NOT NULL DEFAULT 0,
    ADD keep_history_us bigint NOT NULL DEFAULT 0;

-- NULL leaves a setting as it is, and 0 lifts it.
CREATE FUNCTION set_policy(
    queue text, ordered boolean = NULL, fair boolean = NULL, group_max_in_flight bigint = NULL,
    items_per_second double precision = NULL, cost_per_second double precision = NULL,
    group_items_per_second double precision = NULL, keep_history interval = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_set_policy';
COMMENT ON FUNCTION set_policy IS 'Sets a queue''s order, fairness, limits, rates and history';

-- Where a job over a table finds its rows. Its items are only their keys.
CREATE TABLE job_table (
    job bigint PRIMARY KEY,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    alias text NOT NULL,  -- the table's name at the submit, by which the expressions may know it
    key text NOT NULL,
    input text NOT NULL,
    payload text,
    filter text,
    on_delete text,
    follow boolean NOT NULL
);
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON job_table
EXECUTE FUNCTION guard();
SELECT pg_catalog.pg_extension_config_dump('job_table', '');

CREATE FUNCTION enqueue_in_group(
    queue text, group_key text, payload jsonb, cost integer = 1, priority integer = 0,
    run_at timestamptz = NULL, dedupe_key text = NULL, data bytea = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_enqueue_in_group';
COMMENT ON FUNCTION enqueue_in_group IS 'Adds an item to a group, which the queue''s policy governs';

CREATE FUNCTION queue_groups(queue text)
RETURNS TABLE (
    group_key text, ready bigint, delayed bigint, leased bigint, blocked_by bigint, dead bigint,
    waiting_for text)
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_queue_groups';
COMMENT ON FUNCTION queue_groups IS 'Internal: the rows of the view groups for one queue';

CREATE VIEW groups WITH (security_barrier) AS
SELECT name COLLATE "default" AS queue, counted.* FROM queue, queue_groups(name) AS counted;

GRANT SELECT ON groups TO PUBLIC;

-- Like claim_batch, but it passes over the items of these jobs. 0 stands for the items of no job.
CREATE FUNCTION claim_batch_except(
    queue text, jobs bigint[], max_items integer = NULL, max_cost bigint = NULL,
    ttl interval = NULL, worker text = NULL, max_bytes bigint = NULL, default_items integer = NULL)
RETURNS TABLE (
    lease uuid, job bigint, ttl_ms bigint, ids bigint[], payloads json[], data bytea[],
    costs integer[], attempts integer[], keys text[])
ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_claim_batch_except';

CREATE FUNCTION claim_batch_packed(
    queue text, jobs bigint[] = '{}', max_items integer = NULL, max_cost bigint = NULL,
    ttl interval = NULL, worker text = NULL, max_bytes bigint = NULL, default_items integer = NULL)
RETURNS TABLE (
    lease uuid, job bigint, ttl_ms bigint, ids bytea, payloads bytea, data bytea, costs bytea,
    attempts bytea, keys bytea)
ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_claim_batch_packed';
COMMENT ON FUNCTION claim_batch_packed IS
    'As claim_batch_except, with each array in the binary format that array_send gives';

-- Submits a job of this name unless it exists, and adds the next range of its source's keys.
CREATE FUNCTION submit_range(
    queue text, source text, sink text = NULL, slicing text = 'lease', size bigint = NULL,
    output_type text = 'bytea', params jsonb = '{}', priority integer = 0, name text = NULL,
    open boolean = false, max_rows bigint = 50000, skip_nulls boolean = false,
    OUT job bigint, OUT added bigint, OUT bookmark text, OUT more boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_submit_range';

CREATE FUNCTION items(
    queue text, state text = NULL, key text = NULL, payload_contains jsonb = NULL,
    after_id bigint = 0, max_items integer = 100)
RETURNS TABLE (
    id bigint, state text, payload jsonb, data bytea, cost integer, attempt integer,
    priority integer, job bigint, key text, group_key text, dedupe_key text, run_at timestamptz,
    ended_at timestamptz, worker text, error text)
ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_items';
COMMENT ON FUNCTION items IS 'Finds items by state, key or payload, in the order of their ids';

CREATE FUNCTION snooze(queue text, lease uuid, ids bigint[], delay interval)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_snooze';
COMMENT ON FUNCTION snooze IS 'Gives leased items back for a while, and charges them no attempt';

CREATE FUNCTION reschedule(
    queue text, ids bigint[], run_at timestamptz = NULL, priority integer = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_reschedule';
COMMENT ON FUNCTION reschedule IS 'Changes when waiting items are due, or their priority';

CREATE FUNCTION debounce(
    queue text, key text, payload jsonb, delay interval, max_delay interval = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_debounce';
COMMENT ON FUNCTION debounce IS 'Runs the newest payload of a key once, when its calls have paused';

CREATE FUNCTION wait_any(queues text[], timeout interval = '5s')
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_wait_any';
COMMENT ON FUNCTION wait_any IS 'Waits until one of the queues has something to claim, and names it';

CREATE FUNCTION reset_queue(queue text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_reset_queue';
COMMENT ON FUNCTION reset_queue IS 'Empties a queue of everything but its settings and rights';

CREATE FUNCTION submit_table(
    queue text, source regclass, input text, sink text = NULL, key text = NULL, payload text = NULL,
    filter text = NULL, slicing text = 'lease', size bigint = NULL, output_type text = 'bytea',
    params jsonb = '{}', priority integer = 0, name text = NULL, follow boolean = false,
    on_delete text = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_submit_table';
COMMENT ON FUNCTION submit_table IS
    'Submits a job over a table''s rows, which stores their keys and fetches each row at its claim';

CREATE FUNCTION submit_table_range(
    queue text, source regclass, input text, sink text = NULL, key text = NULL, payload text = NULL,
    filter text = NULL, slicing text = 'lease', size bigint = NULL, output_type text = 'bytea',
    params jsonb = '{}', priority integer = 0, name text = NULL, follow boolean = false,
    on_delete text = NULL, max_rows bigint = 500000,
    OUT job bigint, OUT added bigint, OUT bookmark text, OUT more boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_submit_table_range';
COMMENT ON FUNCTION submit_table_range IS
    'Submits a job over a table unless one has this name, and adds the next range of its keys';

CREATE FUNCTION follow() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_follow';
COMMENT ON FUNCTION follow IS 'Internal: the trigger on a table that a job follows';

CREATE FUNCTION table_source(source regclass, input name, key name = NULL)
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_table_source';

ALTER TABLE job
    ADD revision bigint NOT NULL DEFAULT 0,  -- rises when alter_job changes more than priority
    ADD as_submitted jsonb;  -- what alter_job can change, once it has been called

-- The jobs that an open job is to close after.
CREATE TABLE job_link (
    job bigint,
    upstream bigint,
    ending text,  -- how the upstream job had ended, for when it has been purged or dropped
    PRIMARY KEY (job, upstream)
);
CREATE INDEX ON job_link (upstream);
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON job_link
EXECUTE FUNCTION guard();
SELECT pg_catalog.pg_extension_config_dump('job_link', '');

CREATE FUNCTION close_after(job bigint, upstream bigint[])
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_close_after';
COMMENT ON FUNCTION close_after IS 'Makes an open job close itself once other jobs have finished';

CREATE FUNCTION job_id(queue text, name text)
RETURNS bigint STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_job_id';
COMMENT ON FUNCTION job_id IS 'The id of the job that has this name in the queue';

CREATE FUNCTION alter_job(job bigint, params jsonb = NULL, sink text = NULL, priority integer = NULL,
    input text = NULL, payload text = NULL, filter text = NULL, on_delete text = NULL,
    source regclass = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_alter_job';
COMMENT ON FUNCTION alter_job IS 'Changes arguments that a job was submitted with. NULL leaves one as it is';

CREATE FUNCTION job_revision(queue text, job bigint)
RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_job_revision';
COMMENT ON FUNCTION job_revision IS 'How often an unfinished job''s params or sink have changed';

CREATE FUNCTION sample_job(job bigint, max_items integer = 20)
RETURNS TABLE (id bigint, key text, data bytea, payload jsonb, cost integer, error text)
ROWS 20 LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_sample_job';
COMMENT ON FUNCTION sample_job IS 'Some of the rows that a job has left, as a claim would give them';

CREATE FUNCTION try_sink(
    job bigint, key text, data bytea, payload jsonb, output bytea, output_is_text boolean,
    OUT value text, OUT error text)
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_try_sink';
COMMENT ON FUNCTION try_sink IS 'Runs a job''s sink on one result, and undoes what it wrote';

CREATE FUNCTION sink_reads_output(job bigint)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_sink_reads_output';

CREATE FUNCTION fail_with_traceback(
    queue text, lease uuid, error text, ids bigint[], retry_in interval = NULL,
    permanent boolean = false, traceback text = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_fail_items';
COMMENT ON FUNCTION fail_with_traceback IS 'Fails items, and keeps a traceback with those that die';

CREATE FUNCTION count_tokens(queue text, lease uuid, input_tokens integer, output_tokens integer = 0)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_count_tokens';
COMMENT ON FUNCTION count_tokens IS
    'Adds to the tokens of a job and its queue, after a settlement in the same transaction';

CREATE FUNCTION report_worker(
    queue text, worker text, function text, devices text[], state text, rate double precision,
    last_error text, error_age interval = NULL, busy double precision[] = NULL,
    starved double precision[] = NULL, blocked double precision[] = NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_report_worker';

CREATE FUNCTION worker_reports()
RETURNS TABLE (
    queue_id integer, worker text, function text, devices text[], state text, seen_at timestamptz,
    rate double precision, last_error text, error_at timestamptz, busy double precision[],
    starved double precision[], blocked double precision[])
ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_worker_reports';

CREATE VIEW workers WITH (security_barrier) AS
SELECT name COLLATE "default" AS queue, worker, function, devices, state, seen_at, rate, last_error,
    error_at, busy, starved, blocked
FROM queue JOIN worker_reports() ON queue_id = queue.id;

GRANT SELECT ON workers TO PUBLIC;

-- A key that has no type yet: a literal, or a string from a driver such as psycopg. Nothing can be
-- cast to this type, so these overloads cannot make any other call of add ambiguous.
CREATE TYPE untyped_key;
CREATE FUNCTION untyped_key_in(cstring) RETURNS untyped_key
IMMUTABLE STRICT LANGUAGE internal AS 'textin';
CREATE FUNCTION untyped_key_out(untyped_key) RETURNS cstring
IMMUTABLE STRICT LANGUAGE internal AS 'textout';
CREATE FUNCTION untyped_key_receive(internal) RETURNS untyped_key
STABLE STRICT LANGUAGE internal AS 'textrecv';
CREATE TYPE untyped_key (
    INPUT = untyped_key_in, OUTPUT = untyped_key_out, RECEIVE = untyped_key_receive,
    LIKE = pg_catalog.text, CATEGORY = 'S');

CREATE FUNCTION add(
    job bigint, key untyped_key, input text, payload jsonb = NULL, cost integer = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_add_text';

CREATE FUNCTION add(
    job bigint, key untyped_key, input bytea, payload jsonb = NULL, cost integer = NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_add_bytea';

CREATE FUNCTION overflow(
    OUT limit_bytes bigint, OUT file_bytes bigint, OUT used_bytes bigint, OUT error text)
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_overflow';

CREATE FUNCTION can_send(payload jsonb = NULL, data bytea = NULL, key text = NULL)
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_can_send';

CREATE FUNCTION error_cause(error text)
RETURNS text IMMUTABLE STRICT PARALLEL SAFE COST 10
LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_error_cause';
COMMENT ON FUNCTION error_cause IS 'An error without the values that vary, to group failures by';

CREATE FUNCTION totals(
    queue text, job bigint, OUT skipped bigint, OUT input_tokens bigint, OUT output_tokens bigint)
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_totals';
COMMENT ON FUNCTION totals IS 'Internal: more counts of a job, or with NULL of a whole queue';

CREATE FUNCTION waiting_for(queue text, job bigint)
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_waiting_for';
COMMENT ON FUNCTION waiting_for IS 'Internal: why a running job, or with NULL a queue, stands still';

CREATE FUNCTION queue_blockage(queue text, OUT blocked bigint, OUT blocked_groups bigint)
STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_queue_blockage';
COMMENT ON FUNCTION queue_blockage IS 'Internal: what the order of groups holds back in a queue';

CREATE FUNCTION caught_up(queue text, job bigint)
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_caught_up';
COMMENT ON FUNCTION caught_up IS 'Internal: whether a job has nothing to do for now';

CREATE FUNCTION queue_memory_bytes(queue text)
RETURNS bigint STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_queue_memory_bytes';

CREATE FUNCTION queue_maintenance_error(queue text)
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_queue_maintenance_error';

CREATE OR REPLACE VIEW queues WITH (security_barrier) AS
SELECT name COLLATE "default" AS queue, ready, delayed, leased, done, dead, cancelled, paused,
    oldest_ready_age,
    queue_bytes(name, false) AS bytes,
    queue_bytes(name, true) AS held_bytes,
    queue_space_holder(name) AS held_by,
    retrying,  -- of the delayed, those that await a retry
    parked,  -- of the ready, those of paused jobs
    cost_in_flight, unavailable,
    ttl_us * interval '1 microsecond' AS ttl, max_attempts,
    backoff_us * interval '1 microsecond' AS backoff, max_in_flight, max_cost_in_flight,
    queue_maintenance_error(name) AS maintenance_error,
    queue_memory_bytes(name) AS memory_bytes,
    ordered, fair, nullif(group_max_in_flight, 0) AS group_max_in_flight,
    nullif(items_per_second, 0) AS items_per_second, nullif(cost_per_second, 0) AS cost_per_second,
    nullif(group_items_per_second, 0) AS group_items_per_second,
    nullif(keep_history_us, 0) * interval '1 microsecond' AS keep_history,
    (totals(name, NULL)).input_tokens, (totals(name, NULL)).output_tokens,
    waiting_for(name, NULL),
    (queue_blockage(name)).*
FROM queue, queue_status(name);

CREATE FUNCTION queue_is_visible(queue text)
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_queue_is_visible';

CREATE FUNCTION job_stale_signals(queue text, job bigint)
RETURNS bigint STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_job_stale_signals';

ALTER FUNCTION job_status COST 100;

-- A job's counts are in memory until its finish is recorded. After that they are plain rows. Each
-- finished state is a constant, so that a query for other states is planned without those rows.
CREATE OR REPLACE VIEW jobs WITH (security_barrier) AS
SELECT id AS job, queue COLLATE "default", name COLLATE "default", params,
    output_type, state, total, done, dead, slices, dispatched, ready_signals, stale_signals,
    CASE WHEN EXISTS (SELECT FROM job_change WHERE job = counted.id AND change = 'paused')
        THEN (SELECT error FROM job_flags WHERE job = counted.id) END AS error,
    rate, time_left, cancelled, leased, expired, open_slices,
    open AND (SELECT open FROM job_flags WHERE job = counted.id) AS open,
    (SELECT detail FROM job_change
     WHERE job = counted.id AND change = 'bookmarked' ORDER BY id DESC LIMIT 1) AS bookmark,
    slicing, size, priority, source, sink, key_type, input_type, submitted_by, submitted_at,
    finished_at, skipped, input_tokens, output_tokens,
    CASE WHEN state = 'paused' THEN concat_ws(': ', 'paused',
            (SELECT split_part(error, E'\n', 1) FROM job_flags WHERE job = counted.id))
        WHEN state = 'running' OR state IS NULL THEN waiting_for(queue, id) END AS waiting_for,
    (SELECT array_agg(upstream ORDER BY upstream) FROM job_link WHERE job = counted.id) AS upstream,
    CASE WHEN finished_at IS NULL THEN caught_up(queue, id)
        ELSE state <> 'cancelled' END AS caught_up
FROM (
    SELECT job.*, queue.name AS queue, status.*, NULL::timestamptz AS finished_at,
        (totals(queue.name, job.id)).*
    FROM job JOIN queue ON queue.id = queue_id, job_status(queue.name, job.id) AS status
    WHERE NOT EXISTS (SELECT FROM job_finish AS finish WHERE finish.job = job.id)
    UNION ALL
    SELECT job.*, queue.name, state, enqueued - redriven, done, dead - redriven,
        CASE WHEN slicing = 'lease' THEN NULL
            WHEN open AND (SELECT open FROM job_flags WHERE job = finish.job) THEN NULL
            WHEN slicing = 'rows' THEN (enqueued - redriven + size - 1) / size
            ELSE ceil(slices - 1e-6)::bigint END,
        dispatched, dispatched - expired, job_stale_signals(queue.name, job.id),
        NULL::double precision, NULL::interval, cancelled, 0::bigint, expired, 0::bigint, finished_at,
        skipped, input_tokens, output_tokens
    FROM job JOIN queue ON queue.id = queue_id JOIN job_finish AS finish ON finish.job = job.id
        LEFT JOIN job_change AS ending ON ending.job = job.id AND change = 'cancelled'
        JOIN (
            SELECT 'done'::text, false, false UNION ALL SELECT 'done_with_errors'::text, false, true
            UNION ALL SELECT 'cancelled'::text, true, false UNION ALL SELECT 'cancelled'::text, true, true
        ) AS ended (state, was_cancelled, has_dead)
        ON was_cancelled = (change IS NOT NULL) AND has_dead = (dead > redriven)
    WHERE queue_is_visible(queue.name)
) AS counted;

-- ALTER DEFAULT PRIVILEGES may have given others our tables, or kept our functions from them.
CREATE FUNCTION mend_schema()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'lease_claim_mend_schema';
SELECT mend_schema();
DROP FUNCTION mend_schema;

-- Descriptions, for \df+ and \dv+
COMMENT ON FUNCTION guard IS 'Internal: the trigger that refuses writes to the extension''s tables';
COMMENT ON FUNCTION create_queue IS 'Makes a queue, and returns false if it exists already';
COMMENT ON FUNCTION alter_queue IS 'Changes the settings that it is given; NULL lifts a limit';
COMMENT ON FUNCTION drop_queue IS 'Drops a queue, with its items, jobs and dead letters';
COMMENT ON FUNCTION pause IS 'Stops claims on a queue, which still takes items and settlements';
COMMENT ON FUNCTION resume IS 'Lets a paused queue be claimed from again';
COMMENT ON FUNCTION grant_queue IS
    'Grants rights on a queue: enqueue, work, submit, watch or administer';
COMMENT ON FUNCTION revoke_queue IS 'Revokes rights that grant_queue gave';
COMMENT ON FUNCTION has_queue_right IS 'Whether the caller has this right on the queue';
COMMENT ON FUNCTION enqueue IS
    'Adds an item and returns its id, or NULL if its dedupe key is taken';
COMMENT ON FUNCTION enqueue_many IS 'Adds an item for each payload, and returns their ids';
COMMENT ON FUNCTION enqueue_query IS 'Adds an item for each row of a query, and returns how many';
COMMENT ON FUNCTION claim IS 'Takes ready items under one new lease, and returns a row for each';
COMMENT ON FUNCTION claim_batch IS 'As claim, but returns the batch as one row of arrays';
COMMENT ON FUNCTION claim_batch_except IS 'As claim_batch, but passes over the items of these jobs';
COMMENT ON FUNCTION wait IS 'Waits until a queue has items to claim, and returns whether it has';
COMMENT ON FUNCTION renew IS 'Gives a lease a full term from now, or returns false if it is lost';
COMMENT ON FUNCTION renew_many IS 'Renews several leases, and returns those that are lost';
COMMENT ON FUNCTION report_worker IS 'Replaces a worker''s row in the view workers';
COMMENT ON FUNCTION complete(text, uuid) IS 'Marks all the items of a lease as done';
COMMENT ON FUNCTION complete(text, uuid, bigint[]) IS 'Marks these items of a lease as done';
COMMENT ON FUNCTION fail(text, uuid, text) IS
    'Gives back a lease that failed as a whole, to be retried in smaller batches';
COMMENT ON FUNCTION fail(text, uuid, text, bigint[], interval, boolean) IS
    'Charges these items an attempt; each is retried or becomes a dead letter';
COMMENT ON FUNCTION release(text, uuid) IS 'Gives back all the items of a lease, uncharged';
COMMENT ON FUNCTION release(text, uuid, bigint[]) IS 'Gives back these items of a lease, uncharged';
COMMENT ON FUNCTION cancel IS 'Ends these items, whether they are waiting or leased';
COMMENT ON FUNCTION purge IS 'Cancels all the items of a queue that are ready or delayed';
COMMENT ON FUNCTION redrive(text) IS 'Enqueues all of a queue''s dead letters again';
COMMENT ON FUNCTION redrive(text, bigint[]) IS 'Enqueues these dead letters again';
COMMENT ON FUNCTION purge_dead(text) IS 'Deletes all of a queue''s dead letters';
COMMENT ON FUNCTION purge_dead(text, bigint[]) IS 'Deletes these dead letters';
COMMENT ON FUNCTION peek IS 'The items that claims would take next, without taking them';
COMMENT ON FUNCTION item IS 'An item''s present state, with a row for each event in its history';
COMMENT ON FUNCTION reap IS 'Makes the items of expired leases claimable, and returns how many';
COMMENT ON FUNCTION maintain IS 'Does one pass of the background workers'' duties';
COMMENT ON FUNCTION verify IS
    'Lists where a queue''s memory differs from its tables, or breaks a promise';
COMMENT ON FUNCTION library_version IS 'The version of lease_claim that the server has loaded';
COMMENT ON FUNCTION memory IS 'The size and use of lease_claim.memory';
COMMENT ON FUNCTION overflow IS 'The size and use of the overflow file, and any error with it';
COMMENT ON FUNCTION can_send IS 'Whether this client can receive an item with these values';
COMMENT ON FUNCTION submit IS
    'Submits a job over a query''s rows, and copies their inputs into the queue';
COMMENT ON FUNCTION submit_range IS
    'Submits a job unless its name exists, and adds the next range of its rows';
COMMENT ON FUNCTION table_source IS
    'The text of a source that selects a key and an input from a table';
COMMENT ON FUNCTION append IS 'Adds a query''s rows to an open job, and returns how many';
COMMENT ON FUNCTION add(bigint, anyelement, text, jsonb, integer) IS
    'Adds a row with text input to an open job';
COMMENT ON FUNCTION add(bigint, anyelement, bytea, jsonb, integer) IS
    'Adds a row with bytea input to an open job';
COMMENT ON FUNCTION untyped_key_in IS 'Internal: reads an untyped_key from text';
COMMENT ON FUNCTION untyped_key_out IS 'Internal: writes an untyped_key as text';
COMMENT ON FUNCTION untyped_key_receive IS 'Internal: reads an untyped_key in binary format';
COMMENT ON FUNCTION add(bigint, untyped_key, text, jsonb, integer) IS
    'Adds a row with text input, and a key that is read as the job''s type';
COMMENT ON FUNCTION add(bigint, untyped_key, bytea, jsonb, integer) IS
    'Adds a row with bytea input, and a key that is read as the job''s type';
COMMENT ON FUNCTION close_job IS 'Lets an open job finish, and ends any following of its table';
COMMENT ON FUNCTION pause_job IS 'Stops claims of a job''s items, and records why';
COMMENT ON FUNCTION resume_job IS 'Lets a paused job be claimed again';
COMMENT ON FUNCTION cancel_job IS 'Cancels all of a job''s unfinished items';
COMMENT ON FUNCTION purge_jobs IS 'Deletes the records of finished jobs that have no dead letters';
COMMENT ON FUNCTION deliver IS
    'Runs a job''s sink on outputs in binary format, and completes their items';
COMMENT ON FUNCTION deliver_text IS
    'Runs a job''s sink on outputs given as literals, and completes their items';
COMMENT ON FUNCTION sink_reads_output IS 'Whether a job''s sink uses the outputs';
COMMENT ON FUNCTION ready IS
    'Completes a lease of a job with no sink; false if that is late or repeated';
COMMENT ON FUNCTION queue_status IS 'Internal: a queue''s counts, for the view queues';
COMMENT ON FUNCTION queue_bytes IS
    'Internal: a queue''s size on disk, or the part that awaits truncation';
COMMENT ON FUNCTION queue_space_holder IS 'Internal: what keeps a queue''s space from being freed';
COMMENT ON FUNCTION queue_memory_bytes IS
    'Internal: a queue''s share of memory and the overflow file';
COMMENT ON FUNCTION queue_maintenance_error IS 'Internal: why a queue''s maintenance last failed';
COMMENT ON FUNCTION queue_leases IS 'Internal: the rows of the view leases for one queue';
COMMENT ON FUNCTION worker_reports IS 'Internal: the rows of the view workers';
COMMENT ON FUNCTION job_status IS 'Internal: an unfinished job''s counts, for the view jobs';
COMMENT ON FUNCTION queue_is_visible IS 'Internal: whether the caller may see a queue in the views';
COMMENT ON FUNCTION job_stale_signals IS
    'Internal: how many of a job''s settlements came late or again';
COMMENT ON VIEW queues IS 'Each queue''s counts, settings and size, and why it stands still';
COMMENT ON VIEW leases IS 'The leases that are held now, and by whom';
COMMENT ON VIEW groups IS 'Each group''s items, and what holds it up';
COMMENT ON VIEW workers IS 'The last report of each worker, for an hour after it stops';
COMMENT ON VIEW dead_letters IS 'The items that ran out of attempts, with their errors';
COMMENT ON VIEW jobs IS 'Each job''s definition, state and progress, and why it stands still';
COMMENT ON VIEW job_flags IS 'Internal: whether each job is open or paused, from its changes';

-- This grants the functions that this transaction made. It grants the older ones only if all were
-- revoked, guard included, so that one that was revoked by hand stays so.
DO $$
DECLARE
    function regprocedure;
BEGIN
    FOR function IN
        SELECT pg_proc.oid FROM pg_catalog.pg_proc JOIN pg_catalog.pg_depend ON objid = pg_proc.oid
        WHERE classid = 'pg_catalog.pg_proc'::regclass AND deptype = 'e'
            AND refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'lease_claim')
            AND proname <> 'create_queue'
            AND NOT pg_catalog.has_function_privilege('public', pg_proc.oid, 'EXECUTE')
            AND (pg_catalog.age(pg_proc.xmin) <= 0
                OR NOT pg_catalog.has_function_privilege('public', 'guard()', 'EXECUTE'))
    LOOP
        EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', function);
    END LOOP;
END $$;
