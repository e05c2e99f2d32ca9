/*
 * Why work stands still is put together from the items' states and the workers' reports. A consumer
 * need not report, so one that holds a lease, waits or has just claimed also counts as a worker.
 */
#include "base/prelude.h"

#include "ops/pipeline.h"
#include "ops/waiting_for.h"
#include "runtime/own.h"
#include "runtime/worker_table.h"
#include "store/follow_triggers.h"
#include "store/rights.h"

/* How long after its last claim a consumer is taken to be there still. */
#define PRESENCE_US (5 * USECS_PER_SEC)

/* Leases are in the order of their random tokens, so the first few are a fair sample. */
#define LEASES_SAMPLED 16

/* What memory says of the queue, or of one job. */
typedef struct Backlog
{
	int64 items[LC_RUN_STATES];
	bool is_open; /* a job that expects more rows, unlike one that follows a table */
	bool is_following;
	bool is_backfilling;
	bool is_neglected; /* a job that gets no leases while others do */
	bool queue_is_paused;
	bool has_waiter;
	LcInstant claimed_at;
	bool is_blocked;   /* all that is ready is in groups, behind delayed or dead items */
	const char *brake; /* the limit or rate that keeps ready items from claims, or NULL */
} Backlog;

/* Consumers take each token as it comes, so a bucket that is half empty counts as the limit. */
static bool
is_running_dry(const LcState *state, const LcBucket *bucket, double rate)
{
	return rate > 0 && lc_bucket_deficit(bucket, rate, state->now) > lc_burst(rate) / 2;
}

/* Call with the lock held. */
static void
read_policy(LcWork *work, int64 job_id, Backlog *backlog)
{
	const LcState *state = &work->queue->state;
	const LcGroups *groups = &state->groups;
	LcAsker asker = lc_asker(work);
	LcAdmission first = lc_admit_first(work, &asker);
	int64 ready = backlog->items[LC_READY];

	if (ready == 0)
		return;
	if (state->in_flight >= lc_settings(work)->max_in_flight || lc_is_at_cost_limit(work))
	{
		backlog->brake = "in-flight limit";
		return;
	}
	if (first.retry_at.us != LC_NEVER.us ||
		(first.run != NULL &&
		 (is_running_dry(state, &state->rates.items, asker.policy.items_per_second) ||
		  is_running_dry(state, &state->rates.cost, asker.policy.cost_per_second))))
	{
		backlog->brake = "rate limit";
		return;
	}

	/* Groups are the reason only if all that is ready is in them, and none has anything to give. */
	if (job_id != LC_EVERY_JOB || ready > groups->ready_items ||
		groups->count[LC_GROUP_OFFERED] > 0)
		return;
	if (groups->count[LC_GROUP_RESTING] > 0)
		backlog->brake = "rate limit";
	else if (ready == lc_blocked_items(state))
		backlog->is_blocked = backlog->items[LC_LEASED] == 0;
	else if (asker.policy.group_max_in_flight > 0)
		backlog->brake = "group limit";
}

static Backlog
read_backlog(LcWork *work, int64 job_id)
{
	LcQueue *queue = work->queue;
	Backlog backlog = {0};
	LcJob *job;

	lc_lock_queue(queue);
	lc_catch_up(work);
	backlog.queue_is_paused = lc_settings(work)->paused;
	backlog.has_waiter = queue->waiters.watcher != 0;
	backlog.claimed_at = queue->claimed_at;
	if (job_id == LC_EVERY_JOB)
	{
		memcpy(backlog.items, queue->state.items, sizeof(backlog.items));
		backlog.items[LC_READY] -= queue->state.parked;
	}
	else if ((job = lc_job_find(&queue->state, job_id)) != NULL)
	{
		memcpy(backlog.items, job->lane.items, sizeof(backlog.items));
		backlog.is_open = (job->flags & (LC_JOB_OPEN | LC_JOB_FOLLOWS)) == LC_JOB_OPEN;
		backlog.is_following =
			(job->flags & (LC_JOB_OPEN | LC_JOB_FOLLOWS)) == (LC_JOB_OPEN | LC_JOB_FOLLOWS);
		backlog.is_backfilling = job->flags & LC_JOB_BACKFILLING;
		backlog.is_neglected =
			job->open_leases == 0 && queue->state.in_flight > 0 && lc_job_rate(job, lc_now()) == 0;
	}
	read_policy(work, job_id, &backlog);
	lc_unlock_queue(queue);
	return backlog;
}

/* Returns the newest report that is in this state, or NULL. */
static const LcWorkerReport *
find_report(List *reports, LcWorkerState state)
{
	const LcWorkerReport *newest = NULL;
	ListCell *cell;

	foreach (cell, reports)
	{
		const LcWorkerReport *report = lfirst(cell);

		if (report->state == state && (newest == NULL || report->seen_at > newest->seen_at))
			newest = report;
	}
	return newest;
}

static bool
has_reported(List *reports, const char *worker)
{
	ListCell *cell;

	foreach (cell, reports)
		if (strcmp(((LcWorkerReport *) lfirst(cell))->key.name, worker) == 0)
			return true;
	return false;
}

/*
 * Returns whether there is a sign of a consumer that does not report: a lease of an unknown worker,
 * a call of wait(), or a recent claim that came after "last", the newest report, if there is one.
 */
static bool
has_other_consumer(LcWork *work, const Backlog *backlog, List *reports, const LcWorkerReport *last)
{
	LcLease cursor = {0};
	LcLeaseCopy lease;

	for (int i = 0; i < LEASES_SAMPLED && lc_copy_next_lease(work, &cursor, &lease); i++)
		if (!has_reported(reports, lease.worker))
			return true;
	return backlog->has_waiter ||
		   (lc_between_us(backlog->claimed_at, lc_now()) < PRESENCE_US &&
			(last == NULL || lc_between_us(last->stored_at, backlog->claimed_at) > 0));
}

/* Adds the worker's last error, for a caller who may read it in the view workers. */
static const char *
with_error(const LcViewed *viewed, const char *phrase, const LcWorkerReport *report)
{
	if (report->last_error[0] == '\0' ||
		!lc_has_right(viewed->ref.anchor, LC_MAY_WATCH | LC_MAY_WORK))
		return phrase;
	return psprintf("%s: %s", phrase, report->last_error);
}

/* Says why no worker can take items, or returns NULL if one can. */
static const char *
explain_worker_states(const LcViewed *viewed, const Backlog *backlog)
{
	List *reports = lc_worker_table_list(viewed->ref.anchor);
	const LcWorkerReport *silent = find_report(reports, LC_WORKER_SILENT);
	const LcWorkerReport *report;

	if (find_report(reports, LC_WORKER_WORKING) || find_report(reports, LC_WORKER_IDLE))
		return NULL;
	if ((report = find_report(reports, LC_WORKER_THROTTLED)) != NULL)
		return with_error(viewed, "throttled", report);
	if ((report = find_report(reports, LC_WORKER_OUTAGE)) != NULL)
		return with_error(viewed, "outage", report);
	if ((report = find_report(reports, LC_WORKER_STARTING)) != NULL)
		return with_error(viewed, "starting", report);
	if (find_report(reports, LC_WORKER_STOPPING))
		return NULL;

	report = find_report(reports, LC_WORKER_STOPPED);
	if (report == NULL || (silent != NULL && silent->seen_at > report->seen_at))
		report = silent;
	if (has_other_consumer(viewed->work, backlog, reports, report))
		return NULL;
	if (report == NULL)
		return "no worker";
	if (report == silent)
		return "no worker: the last one fell silent";
	return report->last_error[0] == '\0'
			   ? "no worker"
			   : with_error(viewed, "no worker: the last one stopped after an error", report);
}

const char *
lc_waiting_for(const LcViewed *viewed, int64 job)
{
	const char *reason;
	Backlog backlog;
	int64 *items = backlog.items;

	if (viewed->queue == NULL)
		return psprintf("unavailable: %s", viewed->reason);
	backlog = read_backlog(viewed->work, job);

	if (backlog.is_following && !lc_job_has_triggers(job))
		return "lost table: it was dropped or renamed, or the job's triggers are missing or disabled";
	if (items[LC_READY] + items[LC_LEASED] == 0 && backlog.is_backfilling)
		return "backfill";
	if (items[LC_READY] + items[LC_LEASED] + items[LC_RETRYING] == 0)
	{
		if (items[LC_DELAYED] > 0)
			return "delayed items";
		if (!backlog.is_open)
			return NULL;
		return (reason = lc_describe_upstream(job)) != NULL ? reason : "more rows";
	}
	if (backlog.queue_is_paused)
		return "paused queue";
	if (backlog.is_blocked)
		return "blocked group";
	if ((reason = explain_worker_states(viewed, &backlog)) != NULL ||
		(reason = backlog.brake) != NULL)
		return reason;
	if (items[LC_READY] + items[LC_LEASED] == 0)
		return "retries";
	return backlog.is_neglected ? "other jobs" : NULL;
}
