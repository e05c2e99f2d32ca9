/*
 * status.c
 *		"lease-claim status": takes readings of the queues, once or again and again, and shows them.
 */
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "commands/session.h"
#include "commands/status_page.h"
#include "common/clock.h"
#include "common/options.h"
#include "db/lookup.h"
#include "db/status_reading.h"

/* A queue's rate is taken over this many readings, as batches land unevenly. */
#define READINGS_KEPT 10

static struct
{
	const char *conninfo;
	const char *queue;
	const char *job;
	bool all;
	bool json;
	bool watch;
	bool wait;
	Micros interval;
} given = {.interval = SECOND};

static const Option options[] = {
	CONNINFO_OPTION(&given.conninfo),
	{"job", "JOB", "only the job with this id or name", 'j', .string = &given.job},
	{"all", NULL, "all finished jobs and workers, not just the last " FINISHED_SHOWN, 'a',
	 .flag = &given.all},
	{"json", NULL, "print one line of JSON for each reading", .flag = &given.json},
	{"watch", NULL, "keep the display up to date", 'w', .flag = &given.watch},
	{"wait", NULL, "wait until --job stops running; exit with 3 unless it is done",
	 .flag = &given.wait},
	{"interval", "TIME", "time between readings (default: 1s)", .duration = &given.interval,
	 .min = 10 * MILLISECOND, .max = HOUR},
	{0},
};

static const CommandLine command_line = {
	"status [QUEUE] [OPTION]...",
	"Shows queues, the progress of their jobs, and what their workers are doing.", options, 0, 1};

typedef struct Reading
{
	json_t *status;
	Micros taken_at;
} Reading;

typedef struct Watcher
{
	PGconn *session;
	char *job;
	Page page;
	Reading readings[READINGS_KEPT]; /* newest first */
} Watcher;

/* Exits unless the queue can be seen, or the role has the right to watch it. */
static void
require_queue(PGconn *session)
{
	if (!session_check_truth(session, lookup_queue(session, given.queue)))
		session_require_right(session, given.queue, "watch");
}

/* Keeps a reading as the newest, and drops the oldest. */
static void
remember_reading(Watcher *watcher, json_t *status)
{
	Reading *readings = watcher->readings;

	json_decref(readings[READINGS_KEPT - 1].status);
	memmove(readings + 1, readings, (READINGS_KEPT - 1) * sizeof(Reading));
	readings[0] = (Reading){status, clock_now()};
}

/* Takes a reading, after connecting again if need be. Returns false if there is no connection. */
static bool
take_reading(Watcher *watcher)
{
	json_error_t error;
	PGresult *result;
	json_t *status;

	if (PQstatus(watcher->session) != CONNECTION_OK)
	{
		PQfinish(watcher->session);
		watcher->session = database_try_connect(given.conninfo, true);
		if (PQstatus(watcher->session) != CONNECTION_OK)
			return false;
	}

	/* Printing a notice, such as a stopping server's, would leave a stale line above the page. */
	if (given.watch && !given.json)
		database_ignore_notices(watcher->session);
	result = status_reading_take(watcher->session, given.queue, watcher->job, given.all);
	if (PQstatus(watcher->session) != CONNECTION_OK && (given.watch || given.wait))
	{
		PQclear(result);
		return false;
	}
	if (!session_succeeded(result))
		session_fail(watcher->session, result);
	if ((status = json_loads(PQgetvalue(result, 0, 0), 0, &error)) == NULL)
		terminal_fatal("could not read the server's answer: %s", error.text);
	remember_reading(watcher, status);
	PQclear(result);
	return true;
}

/* Shows the newest reading, with rates since the oldest that is kept. */
static void
show_reading(Watcher *watcher)
{
	const Reading *newest = watcher->readings;
	const Reading *oldest = newest + READINGS_KEPT - 1;
	Page *page = &watcher->page;

	while (oldest->status == NULL)
		oldest--;
	page_begin(page);
	if (given.json)
	{
		char *line = json_dumps(newest->status, JSON_REAL_PRECISION(15));

		page_add_json(page, line);
		free(line);
	}
	else
		status_page_render(page, newest->status, oldest != newest ? oldest->status : NULL,
						   clock_seconds(newest->taken_at - oldest->taken_at));
	if (given.watch && !given.json)
		page_redraw(page);
	else
		page_print(page);
}

/*
 * Says that the connection is lost. Under --watch that replaces the figures, which are now stale.
 */
static void
show_outage(Watcher *watcher)
{
	char *error = database_connection_error(watcher->session);
	Page *page = &watcher->page;

	page_begin(page);
	if (page->is_terminal && given.watch && !given.json)
	{
		page_wrap(page, STYLE_RED, 0, "reconnecting: %s", error);
		page_end_line(page);
		page_redraw(page);
	}
	else
		terminal_progress("reconnecting: %s", error);
	free(error);
}

/* Returns the exit status for --wait, or -1 while the job runs. */
static int
exit_status_of_job(const json_t *status)
{
	const json_t *queue = json_array_get(json_object_get(status, "queues"), 0);
	const json_t *job = json_array_get(json_object_get(queue, "jobs"), 0);
	const char *state = json_string_value(json_object_get(job, "state"));

	if (job == NULL)
		terminal_fatal("job \"%s\" no longer exists", given.job);
	if (state == NULL || strcmp(state, "running") == 0)
		return -1;
	return strcmp(state, "done") == 0 ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}

/* Takes readings until there is a reason to stop, and returns the exit status. */
static int
read_until_done(Watcher *watcher)
{
	for (;; usleep((useconds_t) given.interval))
	{
		int status = given.watch ? -1 : EXIT_SUCCESS;

		if (!take_reading(watcher))
		{
			show_outage(watcher);
			continue;
		}
		terminal_end_progress();
		if (given.wait)
			status = exit_status_of_job(watcher->readings[0].status);
		if (given.watch || status >= 0)
			show_reading(watcher);
		if (status >= 0)
			return status;
	}
}

int
status_command(int argc, char **argv)
{
	static Watcher watcher;
	StringList operands = options_parse(&command_line, argc, argv);
	int status;

	given.queue = operands.count > 0 ? operands.items[0] : NULL;
	if (given.job != NULL && given.queue == NULL)
		fatal_usage("--job needs a QUEUE");
	if (given.wait && given.job == NULL)
		fatal_usage("--wait needs --job");

	watcher.session = session_open(given.conninfo, false);
	if (given.queue != NULL)
		require_queue(watcher.session);
	if (given.job != NULL)
		watcher.job = session_find_job(watcher.session, given.queue, given.job);
	status = read_until_done(&watcher);
	PQfinish(watcher.session);
	return status;
}
