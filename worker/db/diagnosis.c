/*
 * diagnosis.c
 *		The SQL of "lease-claim doctor".
 */
#include "db/diagnosis.h"

#include "db/lookup.h"

/* Space always waits for a moment before it is given back, so less than 4 MB is not reported. */
#define NOTABLE_HELD_BYTES "4194304"

PGresult *
diagnosis_server(PGconn *session)
{
	return session_try(
		session,
		"SELECT current_user AS role, quote_ident(current_user) AS quoted_role, "
		" pg_is_in_recovery() AS is_standby, "
		" current_setting('transaction_read_only') = 'on' AS is_read_only, "
		" (SELECT default_version FROM pg_available_extensions WHERE name = 'lease_claim') AS files, "
		" (SELECT extversion FROM pg_extension WHERE extname = 'lease_claim') AS created, "
		" (SELECT setting FROM pg_settings WHERE name = 'lease_claim.background_worker') AS background, "
		" (SELECT setting FROM pg_settings WHERE name = 'shared_preload_libraries') AS libraries, "
		" (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = 'lease_claim')"
		"  AS may_use",
		NO_PARAMS);
}

PGresult *
diagnosis_library_version(PGconn *session)
{
	return session_try(session, "SELECT lease_claim.library_version()", NO_PARAMS);
}

PGresult *
diagnosis_memory(PGconn *session)
{
	return lookup_in_views(session, "TABLE memory", NO_PARAMS);
}

PGresult *
diagnosis_largest_queue(PGconn *session)
{
	return lookup_in_views(session,
						   "SELECT queue, memory_bytes FROM queues WHERE memory_bytes > 0 "
						   "ORDER BY memory_bytes DESC LIMIT 1",
						   NO_PARAMS);
}

PGresult *
diagnosis_right(PGconn *session, const char *queue, const char *right)
{
	return session_try(session,
					   "SELECT lease_claim.has_queue_right($1, $2) AS has_right, "
					   " (SELECT pg_has_role(extowner, 'USAGE') FROM pg_extension"
					   "  WHERE extname = 'lease_claim') AS has_all, "
					   " EXISTS (SELECT FROM lease_claim.queues WHERE queue = $1) AS is_visible, "
					   " quote_literal($1) AS literal",
					   PARAMS(queue, right));
}

PGresult *
diagnosis_rights_held(PGconn *session)
{
	return session_try(
		session,
		"SELECT rights, count(*) AS queues, min(queue) AS queue FROM ("
		" SELECT queue, string_agg(name, ', ' ORDER BY place) AS rights FROM lease_claim.queues,"
		"  unnest('{enqueue,work,submit,watch,administer}'::text[]) WITH ORDINALITY r (name, place)"
		" WHERE lease_claim.has_queue_right(queue, name) GROUP BY queue"
		") AS held GROUP BY rights ORDER BY 3",
		NO_PARAMS);
}

PGresult *
diagnosis_stoppages(PGconn *session, const char *queue)
{
	return lookup_in_views(
		session,
		"SELECT * FROM ("
		" SELECT queue, true AS is_fatal, format('\"%s\" cannot load: %s', queue, unavailable) AS what,"
		"  'See the server''s log. Its items stay on disk until the cause is gone.' AS fix"
		" FROM queues WHERE unavailable IS NOT NULL"
		" UNION ALL SELECT queue, true,"
		"  format('maintenance of \"%s\" fails: %s', queue, maintenance_error),"
		"  'See the server''s log. Until it works, space and expired leases may not come back.'"
		" FROM queues WHERE maintenance_error IS NOT NULL"
		" UNION ALL SELECT queue, false, format('\"%s\" is paused', queue),"
		"  format('SELECT lease_claim.resume(%L);', queue) FROM queues WHERE paused"
		" UNION ALL SELECT queue, false, format('\"%s\" has work, and %s', queue, waiting_for),"
		"  'Start one with \"lease-claim work\".' FROM queues WHERE waiting_for LIKE 'no worker%'"
		" UNION ALL SELECT queue, false,"
		"  format('\"%s\" has %s blocked by a dead letter', queue,"
		"   CASE blocked_groups WHEN 1 THEN 'a group' ELSE blocked_groups || ' groups' END),"
		"  'Redrive or purge the items that lease_claim.groups names in blocked_by.'"
		" FROM queues WHERE blocked_groups > 0"
		" UNION ALL SELECT queue, false,"
		"  format('\"%s\" has %s of disk space held by %s', queue, pg_size_pretty(held_bytes), held_by),"
		"  'Work goes on, but the queue grows until that ends. End it if it was left behind.'"
		" FROM queues WHERE held_bytes >= " NOTABLE_HELD_BYTES
		"  AND held_by NOT IN ('maintenance that is due', 'keep_history')"
		" UNION ALL SELECT queue, false,"
		"  format('job %s of \"%s\" is paused', job, queue) || coalesce(': ' || split_part(error, chr(10), 1), ''),"
		"  format('Once the cause is gone: SELECT lease_claim.resume_job(%s);', job)"
		" FROM lease_claim.jobs WHERE state = 'paused'"
		" UNION ALL SELECT queue, false, format('job %s of \"%s\" has a %s', job, queue, waiting_for),"
		"  'After a rename, call alter_job. If edits were missed, cancel it and submit another.'"
		" FROM all_jobs WHERE waiting_for LIKE 'lost table%'"
		" UNION ALL SELECT DISTINCT $1::text, false,"
		"  format('lease-claim is waiting for a lock, behind process %s', holder),"
		"  'It goes on once that transaction ends. End it if it was left behind.'"
		" FROM pg_stat_activity, unnest(pg_blocking_pids(pid)) AS holder"
		" WHERE datname = current_database() AND application_name = 'lease-claim'"
		"  AND wait_event_type = 'Lock' AND query_start < now() - interval '1s'"
		") AS stops WHERE $1::text IS NULL OR queue = $1 ORDER BY queue, what",
		PARAMS(queue));
}

PGresult *
diagnosis_grant_statement(PGconn *session, const char *queue, const char *quoted_role,
						  const char *right)
{
	return session_try(
		session,
		"SELECT format('SELECT lease_claim.grant_queue(%L, %L, %L);', $1::text, $2::text, $3::text)",
		PARAMS(queue, quoted_role, right));
}

PGresult *
diagnosis_troubled_workers(PGconn *session, const char *queue)
{
	return lookup_in_views(
		session,
		"SELECT queue, state, last_error, min(worker) AS worker, count(*) - 1 AS others "
		"FROM reports "
		"WHERE state IN ('outage', 'throttled', 'silent') AND ($1::text IS NULL OR queue = $1) "
		"GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
		PARAMS(queue));
}
