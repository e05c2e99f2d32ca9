/*
 * database.h
 *		Connects to the server, and formats its errors.
 */
#ifndef DATABASE_H
#define DATABASE_H

#include <libpq-fe.h>
#include <stdbool.h>

/*
 * Returns a connection, which may have failed; check PQstatus(). conninfo is as for psql -d, or
 * NULL. Unless it, a service file or the environment says otherwise, a dead or silent host is given
 * up within seconds, and a standby is passed over if "writable" is set. Text is always UTF-8.
 *
 * A process has one conninfo. Its first call finds out which settings the user has made, and
 * changes the environment for a moment to do so: no other thread may be connecting or starting a
 * child then.
 */
PGconn *database_try_connect(const char *conninfo, bool writable);

/* Does the same, but exits on failure. */
PGconn *database_connect(const char *conninfo, bool writable);

/* Discards the server's notices, which libpq would print. */
void database_ignore_notices(PGconn *connection);

/* Runs a statement with text parameters and results. Exits on failure. */
PGresult *database_query(PGconn *connection, const char *sql, int count, const char *const *values);

/* Returns an error's SQLSTATE, or "" if the error did not come from the server. */
const char *database_sqlstate(const PGresult *result);

/* Returns an error's message, detail and hint as one string, which the caller frees. */
char *database_error(const PGresult *result);

/* Returns the connection's last error on one line, which the caller frees. */
char *database_connection_error(const PGconn *connection);

#endif
