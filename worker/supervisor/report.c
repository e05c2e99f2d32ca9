/*
 * report.c
 *		Works out the worker's state, and sends it to the server now and then.
 */
#include "supervisor/report.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "devices/runner.h"

#define REPORT_INTERVAL (5 * SECOND)

/* A change of state is reported sooner, but no more often than this. */
#define SHORTEST_INTERVAL (500 * MILLISECOND)

/* Under a rate limit, short waits alternate with bursts of work. See steady_state(). */
#define THROTTLING_LINGERS (2 * SECOND)

/* A claim that keeps failing is repeated within this time, though others may come back empty. */
#define CLAIM_TROUBLE_LINGERS (3 * SECOND)

#define LONGEST_WAIT_AT_EXIT (500 * MILLISECOND)

/* Returns whether the worker has nothing to do because its claims fail, as on a locked table. */
static bool
cannot_claim(const Supervisor *supervisor)
{
	return supervisor->claim_trouble != NULL && supervisor->fleet.batch_count == 0 &&
		   clock_now() < supervisor->claim_trouble_at + CLAIM_TROUBLE_LINGERS;
}

/* Returns the worker's state at this moment, as lease_claim.workers names it. */
static const char *
find_state(const Supervisor *supervisor, bool over)
{
	const Fleet *fleet = &supervisor->fleet;
	bool serving = false;

	if (fleet->stopping)
		return over ? "stopped" : "stopping";
	if (supervisor->write_trouble != NULL || cannot_claim(supervisor) || fleet_is_in_outage(fleet))
		return "outage";
	FOR_EACH_RUNNER (runner, fleet)
	{
		if (runner->piece_count > 0)
			return "working";
		serving |= runner_is_serving(runner);
	}
	FOR_EACH_IN (Job, job, &fleet->jobs)
	{
		if (job->is_resting && job->pause_reason == NULL)
			return "throttled";
	}

	/* After a refusal, the window spaces requests out long after the wait that was asked for. */
	if (serving && fleet->last_throttling != NULL && progress_has_unsent_requests(fleet))
		return "throttled";
	return !serving ? "starting" : fleet->batch_count > 0 ? "working" : "idle";
}

/* Returns the error that best explains the state, or NULL. */
static const char *
find_last_error(const Supervisor *supervisor, const char *state)
{
	const Fleet *fleet = &supervisor->fleet;

	if (fleet->failure)
		return fleet->failure;
	if (supervisor->write_trouble)
		return supervisor->write_trouble;
	if (cannot_claim(supervisor))
		return supervisor->claim_trouble;
	if (fleet->last_throttling && strcmp(state, "throttled") == 0)
		return fleet->last_throttling;
	return fleet->last_error;
}

/*
 * Returns the seconds since the older snapshot, from which averages are taken. They span at least
 * REPORT_INTERVAL, however often the state changes.
 */
static double
advance_snapshots(Reporter *reporter)
{
	Micros started_at = reporter->supervisor->started_at;
	Micros now = reporter->progress->accounted_at;

	if (now - MAX(reporter->newer.taken_at, started_at) >= REPORT_INTERVAL)
	{
		reporter->older = reporter->newer;
		progress_take_snapshot(reporter->progress, &reporter->newer);
	}
	return clock_seconds(MAX(now - MAX(reporter->older.taken_at, started_at), 1));
}

/*
 * Returns an array's literal, with the share of those seconds that each device spent in the
 * activity.
 */
static char *
list_shares(const Reporter *reporter, Activity activity, double seconds)
{
	Buffer list = {0};

	for (int i = 0; i < reporter->supervisor->fleet.device_count; i++)
	{
		double spent = reporter->progress->times[i].seconds[activity] -
					   reporter->older.times[i].seconds[activity];

		buffer_printf(&list, "%c%.2f", i == 0 ? '{' : ',', MIN(spent / seconds, 1));
	}
	buffer_printf(&list, "}");
	return buffer_string(&list);
}

/* Nothing depends on a report, so a failed one is only sent again when the next is due. */
static void
on_reported(void *context, Outcome *outcome)
{
	((Reporter *) context)->in_flight = false;
}

/*
 * Returns the function's name for the report, which the caller frees. A program is only called
 * "--exec", as its command can hold a secret, and anyone who may watch the queue can read the view.
 */
static char *
name_function(const Settings *settings, TextRepertoire repertoire)
{
	return text_copy(bytes_of_string(settings->function ? settings->function : "--exec"),
					 repertoire);
}

static void
send_report(Reporter *reporter, Link *link, const char *state)
{
	Supervisor *supervisor = reporter->supervisor;
	const Settings *settings = supervisor->settings;
	TextRepertoire repertoire = supervisor->queue.utf8_server ? TEXT_UTF8 : TEXT_ASCII;
	const char *error = find_last_error(supervisor, state);
	char *stored_error = error ? text_copy(text_before_traceback(error), repertoire) : NULL;
	char *function = name_function(settings, repertoire);
	Micros now = clock_now();
	bool error_is_present = error == supervisor->fleet.failure ||
							error == supervisor->write_trouble ||
							error == supervisor->claim_trouble;
	Micros error_age = error_is_present ? 1 : MAX(now - supervisor->fleet.last_error_at, 1);
	double seconds = advance_snapshots(reporter);
	char *busy = list_shares(reporter, ACTIVITY_BUSY, seconds);
	char *starved = list_shares(reporter, ACTIVITY_STARVED, seconds);
	char *blocked = list_shares(reporter, ACTIVITY_BLOCKED, seconds);
	Buffer devices = {0};
	Statement statement;
	char rate[32];

	snprintf(rate, sizeof(rate), "%.1f",
			 (double) (supervisor->totals.done - reporter->older.totals.done) / seconds);
	array_begin(&devices);
	FOR_EACH_DEVICE (device, &supervisor->fleet)
		array_add(&devices, bytes_of_string(device->plan->name));
	worked_queue_draft_report(
		&statement, &(WorkerReport){settings->queue, settings->worker_name, function,
									array_end(&devices, TEXT_OID, supervisor->fleet.device_count),
									state, rate, stored_error, error_age, busy, starved, blocked});
	link_send(link, &statement, supervisor->patience, on_reported, reporter);

	reporter->in_flight = true;
	reporter->state = state;
	reporter->sent_at = now;
	buffer_free(&devices);
	free(busy);
	free(starved);
	free(blocked);
	free(stored_error);
	free(function);
}

/*
 * Returns an idle link, or NULL. It is never the one for renewals, which nothing else may hold up.
 */
static Link *
find_idle_link(const Supervisor *supervisor)
{
	for (Link *link = supervisor->claimers + supervisor->claimer_count - 1;
		 link > supervisor->renewals; link--)
	{
		if (link->state == LINK_IDLE)
			return link;
	}
	return NULL;
}

/* Returns the state to report, in which "working" stays "throttled" for a while after a wait. */
static const char *
steady_state(Reporter *reporter, const char *state)
{
	if (strcmp(state, "throttled") == 0)
		reporter->throttled_until = clock_now() + THROTTLING_LINGERS;
	else if (strcmp(state, "working") == 0 && clock_now() < reporter->throttled_until)
		return "throttled";
	return state;
}

bool
report_advance(Reporter *reporter, bool over, Poller *poller)
{
	const char *state = steady_state(reporter, find_state(reporter->supervisor, over));
	bool changed = reporter->state == NULL || strcmp(state, reporter->state) != 0;
	Micros interval = !changed ? REPORT_INTERVAL : over ? 0 : SHORTEST_INTERVAL;
	Link *link = find_idle_link(reporter->supervisor);

	if (over && reporter->finished_at == 0)
		reporter->finished_at = clock_now();
	if (!reporter->in_flight && link != NULL && poller_is_due(poller, reporter->sent_at + interval))
		send_report(reporter, link, state);
	return over && ((!changed && !reporter->in_flight) ||
					poller_is_due(poller, reporter->finished_at + LONGEST_WAIT_AT_EXIT));
}
