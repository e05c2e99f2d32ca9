/* A queue as the current transaction sees it: brought up to the present, with its own changes. */
#ifndef LC_RUNTIME_OWN_H
#define LC_RUNTIME_OWN_H

#include "runtime/transaction.h"

/*
 * Returns this transaction's record of its changes to a job, which it makes if there is none. The
 * caller holds a heavyweight lock that keeps the job in memory.
 */
extern LcOwnJob *lc_own_job_get(LcWork *work, LcJob *job);

/* Adds to the counts of the job and its queue when this transaction commits. */
extern void lc_count_at_commit(LcWork *work, int64 job, const LcTally *tally);

/*
 * Returns the queue's settings, as changed by this transaction. This and all the functions below
 * need the queue's lock.
 */
extern const LcSettings *lc_settings(const LcWork *work);

/* Returns whether max_cost_in_flight leaves no room for the next item. */
extern bool lc_is_at_cost_limit(const LcWork *work);

/* Returns whether a preview covers the items of this job. It is for LcStepKind.preview. */
extern bool lc_previews(const LcPreview *preview, int64 job);

/* Returns the counts of a job, or with NULL of the queue, as if this transaction had committed. */
extern LcPreview lc_preview(LcWork *work, const LcJob *job);

/*
 * Makes ready the delayed items that have come due, and those of any claim that has stayed
 * uncommitted past its deadline, and refills the buckets. It may pause; see lc_pace().
 */
extern void lc_catch_up(LcWork *work);

/* Returns the queue's policy and limit as this transaction sees them, for core/admit.h. */
extern LcAsker lc_asker(const LcWork *work);

/* Returns what a claim would get first. Call lc_catch_up() before it. It may pause. */
extern LcAdmission lc_admit_first(LcWork *work, const LcAsker *asker);

/* Gives the items of an uncommitted claim or a hold this fate, if it still exists. It may pause. */
extern void lc_end_unopened_lease(LcQueue *queue, const LcToken *token, LcFate fate);

/*
 * Moves a lease's runs from this transaction's drafts to the public lanes. It may pause. Returns
 * the lease, or NULL if it has gone.
 */
extern LcLease *lc_publish_own_lease(LcWork *work, const LcToken *token);

#endif
