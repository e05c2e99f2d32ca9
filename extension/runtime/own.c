/*
 * Shared memory shows a transaction's changes only once it commits, yet the transaction itself must
 * see them at once. So its view is the shared state plus what it keeps in LcWork: its settings, its
 * jobs' flags and drafts, and each step's preview of its effect on the counts.
 */
#include "base/prelude.h"

#include "utils/timestamp.h"

#include "core/drafts.h"
#include "core/runs.h"
#include "runtime/own.h"

/* The step that owns an LcOwnJob, and so publishes or frees its draft. */
typedef struct OwnJobStep
{
	LcStep step;
	LcOwnJob own;
} OwnJobStep;

typedef struct CountStep
{
	LcStep step;
	int64 job;
	LcTally tally;
} CountStep;

/* From here on, the later items of our groups wait for ours; see core/groups.c. */
static void
fence_draft(LcWork *work, LcStep *step)
{
	LcOwnJob *own = &((OwnJobStep *) step)->own;

	if (!own->has_groups)
		return;
	lc_lock_queue(work->queue);
	own->draft->is_committing = true;
	lc_unlock_queue(work->queue);
}

/* At commit, makes the items that we enqueued in the job visible to everyone. */
static void
publish_draft(LcWork *work, LcStep *step)
{
	LcLane *draft = ((OwnJobStep *) step)->own.draft;

	if (draft == NULL)
		return;
	while (!lc_draft_publish(&work->queue->state, draft))
		(void) lc_pace(work->queue);
	lc_draft_free(&work->queue->state, draft);
}

/* On abort, forgets the job. Its draft is empty, as the later steps have been undone already. */
static void
drop_own_job(LcWork *work, LcStep *step)
{
	LcOwnJob *own = &((OwnJobStep *) step)->own;

	lc_own_job_pop(&work->own_jobs);
	if (own->draft != NULL)
		lc_draft_free(&work->queue->state, own->draft);
}

static void
preview_draft(LcWork *work, LcStep *step, LcPreview *preview)
{
	LcOwnJob *own = &((OwnJobStep *) step)->own;

	if (own->draft != NULL && lc_previews(preview, own->job->id))
		for (int state = 0; state < LC_RUN_STATES; state++)
			preview->items[state] += own->draft->items[state];
}

static const LcStepKind own_job_kind = {.phase = LC_PUBLISH_DRAFTS,
										.fence = fence_draft,
										.commit = publish_draft,
										.undo = drop_own_job,
										.preview = preview_draft};

LcOwnJob *
lc_own_job_get(LcWork *work, LcJob *job)
{
	LcOwnJob *own = lc_own_job(work->own_jobs, job);

	if (own == NULL)
	{
		own = &((OwnJobStep *) lc_step_add(work, &own_job_kind, sizeof(OwnJobStep)))->own;
		own->job = job;
		lc_own_job_push(&work->own_jobs, own);
	}
	return own;
}

static void
announce_count(LcWork *work, LcStep *step)
{
	CountStep *count = (CountStep *) step;
	LcState *state = &work->queue->state;

	lc_add_to_counts(state, lc_job_find(state, count->job), &count->tally);
}

static void
preview_count(LcWork *work, LcStep *step, LcPreview *preview)
{
	if (lc_previews(preview, ((CountStep *) step)->job))
		lc_tally_add(&preview->tally, &((CountStep *) step)->tally);
}

static const LcStepKind count_kind = {.announce = announce_count, .preview = preview_count};

void
lc_count_at_commit(LcWork *work, int64 job, const LcTally *tally)
{
	CountStep *count = lc_step_add(work, &count_kind, sizeof(CountStep));

	count->job = job;
	count->tally = *tally;
}

const LcSettings *
lc_settings(const LcWork *work)
{
	return work->settings != NULL ? work->settings : &work->queue->settings;
}

bool
lc_is_at_cost_limit(const LcWork *work)
{
	return work->queue->cost_blocked ||
		   work->queue->state.cost_in_flight >= lc_settings(work)->max_cost_in_flight;
}

LcAsker
lc_asker(const LcWork *work)
{
	const LcSettings *settings = lc_settings(work);

	return (LcAsker){.policy = settings->policy,
					 .own = work->own_jobs,
					 .max_in_flight = settings->max_in_flight,
					 .leaving_items = work->leaving_items};
}

LcAdmission
lc_admit_first(LcWork *work, const LcAsker *asker)
{
	LcAdmission admission;

	while ((admission = lc_admit(&work->queue->state, asker, NULL, 1)).ask_again)
		(void) lc_pace(work->queue);
	return admission;
}

/* Stands in a preview for all the jobs that this transaction has cancelled. */
#define CANCELLED_JOBS (-2)

static bool
is_cancelled_by_us(const LcWork *work, const LcJob *job)
{
	const LcOwnJob *own = lc_own_job(work->own_jobs, job);

	return own != NULL && (own->flags_set & LC_JOB_CANCELLED);
}

bool
lc_previews(const LcPreview *preview, int64 job)
{
	if (preview->job == CANCELLED_JOBS)
		return is_cancelled_by_us(preview->work, lc_job_find(&preview->work->queue->state, job));
	return preview->job == LC_EVERY_JOB || preview->job == job;
}

/* Adds the effect of each of our steps to the preview. */
static void
preview_steps(LcWork *work, LcPreview *preview)
{
	dlist_iter iter;

	preview->work = work;
	dlist_foreach (iter, &work->steps)
	{
		LcStep *step = dlist_container(LcStep, node, iter.cur);

		if (step->kind->preview != NULL)
			step->kind->preview(work, step, preview);
	}
}

/* Returns the counts of the unfinished items of all the jobs that we have cancelled. */
static LcPreview
preview_cancelled_jobs(LcWork *work)
{
	LcPreview preview = {.job = CANCELLED_JOBS};
	bool has_any = false;

	for (const LcOwnJob *own = work->own_jobs; own != NULL; own = own->next)
	{
		if (!(own->flags_set & LC_JOB_CANCELLED))
			continue;
		has_any = true;
		for (int state = 0; state < LC_RUN_STATES; state++)
			preview.items[state] += own->job->lane.items[state];
	}
	if (has_any)
		preview_steps(work, &preview);
	return preview;
}

LcPreview
lc_preview(LcWork *work, const LcJob *job)
{
	const LcState *state = &work->queue->state;
	LcPreview preview = {.job = job != NULL ? job->id : LC_EVERY_JOB,
						 .open_leases = job != NULL ? job->open_leases : 0,
						 .tally = job != NULL ? job->tally : state->tally};
	LcPreview cancelled;

	memcpy(preview.items, job != NULL ? job->lane.items : state->items, sizeof(preview.items));
	preview_steps(work, &preview);
	if (job != NULL && !is_cancelled_by_us(work, job))
		return preview;

	/* Our commit will cancel all that is left of the jobs that we have cancelled. */
	cancelled = job != NULL ? preview : preview_cancelled_jobs(work);
	preview.open_leases = 0;
	for (int run_state = 0; run_state < LC_RUN_STATES; run_state++)
	{
		preview.items[run_state] -= cancelled.items[run_state];
		preview.tally.cancelled += cancelled.items[run_state];
	}
	return preview;
}

/* Makes ready the delayed runs whose time has come. */
static void
promote_due_runs(LcQueue *queue)
{
	TimestampTz now;

	if (queue->state.timetable.root == NULL)
		return;
	now = GetCurrentTimestamp();
	if (lc_next_due(&queue->state) <= now)
		queue->cost_blocked = false;
	while (!lc_promote(&queue->state, now))
		(void) lc_pace(queue);
}

/* Lets the buckets fill up to the present, and wakes the groups that waited for theirs. */
static void
refill(LcWork *work)
{
	LcState *state = &work->queue->state;

	if (!lc_policy_has_rate(&state->policy) && !lc_policy_has_rate(&lc_settings(work)->policy))
		return;
	state->now = lc_now();
	while (!lc_wake_groups(state))
		(void) lc_pace(work->queue);
}

void
lc_catch_up(LcWork *work)
{
	LcQueue *queue = work->queue;
	LcLease *lease;

	promote_due_runs(queue);
	while ((lease = lc_lease_earliest(&queue->state)) != NULL && lease->state == LC_PROVISIONAL &&
		   lease->pins == 0 && lc_has_come(lease->deadline, lc_now()))
	{
		(void) lc_lease_end(&queue->state, lease, LC_RETURNS);
		queue->cost_blocked = false;
		(void) lc_pace(queue);
	}
	refill(work);
}

void
lc_end_unopened_lease(LcQueue *queue, const LcToken *token, LcFate fate)
{
	LcLease *lease;

	while ((lease = lc_lease_find(&queue->state, token)) != NULL &&
		   !lc_lease_end(&queue->state, lease, fate))
		(void) lc_pace(queue);
}

LcLease *
lc_publish_own_lease(LcWork *work, const LcToken *token)
{
	LcState *state = &work->queue->state;
	int64_t first = 0;
	LcLease *lease;

	while ((lease = lc_lease_find(state, token)) != NULL && work->own_jobs != NULL &&
		   !lc_lease_publish(state, lease, &first))
		(void) lc_pace(work->queue);
	return lease;
}
