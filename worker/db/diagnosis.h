/*
 * diagnosis.h
 *		What "lease-claim doctor" asks the server. None of it changes anything.
 */
#ifndef DIAGNOSIS_H
#define DIAGNOSIS_H

#include "db/blocking.h"

/*
 * Gives what any role can ask of any server: role, quoted_role, is_standby, is_read_only, the
 * versions "files" and "created", the settings "background" and "libraries", and may_use for our
 * schema. "background" is null unless the library is preloaded.
 */
PGresult *diagnosis_server(PGconn *session);

/* Gives the version of the library that the server has loaded. */
PGresult *diagnosis_library_version(PGconn *session);

/* Gives the row "memory" of lookup_in_views(). */
PGresult *diagnosis_memory(PGconn *session);

/* Gives queue and memory_bytes for the largest queue that this role sees, if any holds memory. */
PGresult *diagnosis_largest_queue(PGconn *session);

/*
 * Gives has_right, has_all (as the extension's owner does), is_visible, and the queue's name quoted
 * as "literal".
 */
PGresult *diagnosis_right(PGconn *session, const char *queue, const char *right);

/*
 * Gives a row for each set of rights that this role has: rights, queues (a count), and one queue.
 */
PGresult *diagnosis_rights_held(PGconn *session);

/* Gives the statement that would grant the right, quoted as this server needs. */
PGresult *diagnosis_grant_statement(PGconn *session, const char *queue, const char *quoted_role,
									const char *right);

/*
 * Gives is_fatal, what and fix for each queue or job that stands still, and for each process whose
 * lock holds up a worker of any queue. queue may be NULL, for all.
 */
PGresult *diagnosis_stoppages(PGconn *session, const char *queue);

/*
 * Gives the workers that are in an outage, throttled or silent, with a row for all that are alike:
 * queue, state, last_error, the first worker's name, and how many others there are.
 */
PGresult *diagnosis_troubled_workers(PGconn *session, const char *queue);

#endif
