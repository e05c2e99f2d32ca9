/*
 * database.c
 *		Connects with our own defaults for whatever the user has not set, and tries every host of a
 *		list.
 */
#include "db/database.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/buffer.h"

/* The settings that list a value for each host. A single port serves all. */
static const char *const host_keywords[] = {"host", "hostaddr", "port"};
#define HOST_KEYWORDS lengthof(host_keywords)

#define SESSION_ATTRS_VARIABLE "PGTARGETSESSIONATTRS"

/*
 * Returns the settings that libpq would take from conninfo, the service file and the environment.
 *
 * libpq reads a service only to connect, so we start a connection with an sslmode that it refuses
 * before it opens a socket. The password keeps it from reading, and warning of, a password file.
 */
static PQconninfoOption *
read_user_settings(const char *conninfo)
{
	const char *keywords[] = {"dbname", "sslmode", "password", NULL};
	const char *values[] = {conninfo, "never", "unused", NULL};
	bool has_variable = getenv(SESSION_ATTRS_VARIABLE) != NULL;
	PQconninfoOption *settings;
	PGconn *refused;

	/* Without this, libpq's own default of "any" would look as if the user had chosen it. */
	if (!has_variable)
		setenv(SESSION_ATTRS_VARIABLE, "", true);
	refused = PQconnectStartParams(keywords, values, true);
	if (!has_variable)
		unsetenv(SESSION_ATTRS_VARIABLE);

	if ((settings = PQconninfo(refused)) == NULL)
		fatal("out of memory");
	PQfinish(refused);
	return settings;
}

/* Returns the value of a keyword, or NULL. */
static const char *
setting_of(const PQconninfoOption *settings, const char *keyword)
{
	for (; settings != NULL && settings->keyword != NULL; settings++)
	{
		if (strcmp(settings->keyword, keyword) == 0)
			return settings->val;
	}
	return NULL;
}

/* Returns our default, or NULL, which libpq ignores, if the user has set the keyword anywhere. */
static const char *
unless_set(const char *conninfo, const char *keyword, const char *our_default)
{
	static PQconninfoOption *user_settings;
	const char *theirs;

	if (user_settings == NULL)
		user_settings = read_user_settings(conninfo);
	theirs = setting_of(user_settings, keyword);
	return theirs == NULL || *theirs == '\0' ? our_default : NULL;
}

#define DEFAULT(keyword, value)                                                                    \
	{                                                                                              \
		keyword, unless_set(conninfo, keyword, value)                                              \
	}

/* Connects once. Each of "hosts" that is not NULL replaces the setting in host_keywords. */
static PGconn *
connect_to(const char *conninfo, bool writable, const char *const *hosts)
{
	/* What dbname expands to overrides the settings before it, and not those after. */
	const char *settings[][2] = {
		DEFAULT("fallback_application_name", "lease-claim"),
		DEFAULT("connect_timeout", "5"),
		DEFAULT("target_session_attrs", writable ? "read-write" : NULL),
		DEFAULT("keepalives_idle", "10"),
		DEFAULT("keepalives_interval", "5"),
		DEFAULT("keepalives_count", "3"),
		DEFAULT("tcp_user_timeout", "25000"),
		{"dbname", conninfo},
		{"client_encoding", "UTF8"},
		{host_keywords[0], hosts[0]},
		{host_keywords[1], hosts[1]},
		{host_keywords[2], hosts[2]},
	};
	const char *keywords[lengthof(settings) + 1] = {0};
	const char *values[lengthof(settings) + 1] = {0};

	for (size_t i = 0; i < lengthof(settings); i++)
	{
		keywords[i] = settings[i][0];
		values[i] = settings[i][1];
	}
	return PQconnectdbParams(keywords, values, true);
}

/* Drops the first entry of each list in "hosts". Returns false if there was only one host. */
static bool
skip_first_host(const char **hosts)
{
	bool skipped = false;

	for (size_t i = 0; i < HOST_KEYWORDS; i++)
	{
		if (hosts[i] != NULL && strchr(hosts[i], ',') != NULL)
		{
			hosts[i] = strchr(hosts[i], ',') + 1;
			skipped = true;
		}
	}
	return skipped;
}

/*
 * Tries the list of hosts again without its first, then without its first two, and so on. Returns a
 * good connection, or NULL. libpq gives up on the whole list at a host that accepts and then hangs
 * up, which is how a dead primary looks behind a TCP proxy.
 */
static PGconn *
connect_to_later_host(const char *conninfo, bool writable, PGconn *failed)
{
	PQconninfoOption *options = PQconninfo(failed);
	const char *hosts[HOST_KEYWORDS];
	PGconn *connection = NULL;

	for (size_t i = 0; i < HOST_KEYWORDS; i++)
		hosts[i] = setting_of(options, host_keywords[i]);
	while (connection == NULL && skip_first_host(hosts))
	{
		connection = connect_to(conninfo, writable, hosts);
		if (PQstatus(connection) != CONNECTION_OK)
		{
			PQfinish(connection);
			connection = NULL;
		}
	}
	PQconninfoFree(options);
	return connection;
}

PGconn *
database_try_connect(const char *conninfo, bool writable)
{
	PGconn *first = connect_to(conninfo, writable, (const char *[HOST_KEYWORDS]){0});
	PGconn *later;

	if (PQstatus(first) == CONNECTION_OK ||
		(later = connect_to_later_host(conninfo, writable, first)) == NULL)
		return first;
	PQfinish(first);
	return later;
}

PGconn *
database_connect(const char *conninfo, bool writable)
{
	PGconn *connection = database_try_connect(conninfo, writable);

	if (PQstatus(connection) != CONNECTION_OK)
		fatal("%s", database_connection_error(connection));
	return connection;
}

static void
ignore_notice(void *context, const PGresult *notice)
{
}

void
database_ignore_notices(PGconn *connection)
{
	PQsetNoticeReceiver(connection, ignore_notice, NULL);
}

PGresult *
database_query(PGconn *connection, const char *sql, int count, const char *const *values)
{
	PGresult *result = PQexecParams(connection, sql, count, NULL, values, NULL, NULL, 0);

	if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
		return result;
	fatal("%s", result ? database_error(result) : database_connection_error(connection));
}

const char *
database_sqlstate(const PGresult *result)
{
	const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	return sqlstate ? sqlstate : "";
}

/*
 * Returns a copy with each run of white space made one space, as libpq's messages have many lines.
 */
static char *
join_lines(const char *message)
{
	Buffer line = {0};

	for (const char *at = message; *at != '\0'; at++)
	{
		if (!isspace((unsigned char) *at))
			buffer_append(&line, at, 1);
		else if (at[1] != '\0' && !isspace((unsigned char) at[1]))
			buffer_append(&line, " ", 1);
	}
	return buffer_string(&line);
}

char *
database_error(const PGresult *result)
{
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
	char code[32] = "";

	if (message == NULL)
		return join_lines(PQresultErrorMessage(result));

	/* The code of a plain warning says nothing, and its message may end with an error's. */
	if (strcmp(database_sqlstate(result), "01000") != 0)
		snprintf(code, sizeof(code), " (SQLSTATE %s)", database_sqlstate(result));
	return allocate_printf("%s%s%s%s%s%s", message, code, detail ? ". " : "", detail ? detail : "",
						   hint ? (detail ? " " : ". ") : "", hint ? hint : "");
}

char *
database_connection_error(const PGconn *connection)
{
	return join_lines(PQerrorMessage(connection));
}
