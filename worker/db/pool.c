/*
 * pool.c
 *		Opens connections as they are needed, and keeps the idle ones for the next request.
 */
#include "db/pool.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "common/fatal.h"

/* Enough that a slow search or change does not hold up the pages that others have open. */
#define MAX_CONNECTIONS 4

#define LONGEST_WAIT_SECONDS 8

static const char *pool_conninfo;
static sem_t turns; /* counts the connections that are not taken, open or not */

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static PGconn *idle[MAX_CONNECTIONS]; /* a stack, so that the one with warm caches is used most */
static int idle_count;

char *
pool_start(const char *conninfo)
{
	char *error = NULL;
	PGconn *connection;

	pool_conninfo = conninfo;
	sem_init(&turns, 0, MAX_CONNECTIONS);
	if ((connection = pool_take(&error)) != NULL)
		pool_give_back(connection);
	return error;
}

static bool
wait_for_turn(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += LONGEST_WAIT_SECONDS;
	while (sem_timedwait(&turns, &deadline) != 0)
	{
		if (errno != EINTR)
			return false;
	}
	return true;
}

/*
 * Returns an idle connection that is still open, or NULL. A server speaks out of turn only to say
 * that it is closing the connection, so one that has something to read is dropped.
 */
static PGconn *
take_idle(void)
{
	for (;;)
	{
		PGconn *connection;

		pthread_mutex_lock(&idle_lock);
		connection = idle_count > 0 ? idle[--idle_count] : NULL;
		pthread_mutex_unlock(&idle_lock);
		if (connection == NULL || poll(&(struct pollfd){PQsocket(connection), POLLIN}, 1, 0) == 0)
			return connection;
		PQfinish(connection);
	}
}

PGconn *
pool_take(char **error)
{
	PGconn *connection;

	if (!wait_for_turn())
	{
		*error =
			allocate_printf("the database has yet to answer %d earlier requests", MAX_CONNECTIONS);
		return NULL;
	}
	if ((connection = take_idle()) != NULL)
		return connection;

	connection = database_try_connect(pool_conninfo, false);
	if (PQstatus(connection) == CONNECTION_OK)
	{
		database_ignore_notices(connection);
		return connection;
	}
	*error = database_connection_error(connection);
	pool_give_back(connection);
	return NULL;
}

void
pool_give_back(PGconn *connection)
{
	if (PQtransactionStatus(connection) != PQTRANS_IDLE)
		PQfinish(connection);
	else
	{
		pthread_mutex_lock(&idle_lock);
		idle[idle_count++] = connection;
		pthread_mutex_unlock(&idle_lock);
	}
	sem_post(&turns);
}
