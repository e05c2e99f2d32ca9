/*
 * supervisor.h
 *		"lease-claim work": one thread that joins the database to the devices, in one poll loop.
 *
 * A batch passes through these, each with its own connections or processes, so that all overlap:
 *
 *		intake.c	claims as much as the devices ask for, and reads what its job is
 *		ordering.c	reads whether its groups have to be kept in order
 *		devices/	runs its items in pieces, and decides whose fault a failure is
 *		settle.c	writes the answers back as they come
 *
 * renew.c keeps every lease alive meanwhile, and stops work on any that it cannot. Nothing in the
 * loop may block, or a lease would lapse under a running piece.
 *
 * Handlers only record what has happened. Each turn of the loop then calls every module's advance
 * function, which starts whatever the state allows and tells the poller what to wait for.
 */
#ifndef SUPERVISOR_H
#define SUPERVISOR_H

#include "db/link.h"
#include "db/worked_queue.h"
#include "devices/fleet.h"

/* What has become of the items that this worker claimed, and how often it paused a job. */
typedef struct Totals
{
	int64_t claimed;
	int64_t done;
	int64_t failed;
	int64_t released; /* or snoozed */
	int64_t lost;
	int64_t jobs_paused;
} Totals;

/* What the modules share. Each keeps the rest of its state to itself. */
typedef struct Supervisor
{
	const Settings *settings;
	QueueFacts queue;
	Fleet fleet;
	Micros started_at;
	Micros patience; /* how long to wait for a statement that should be quick */

	/* One array holds all the links: that for renewals, then the writers', then the claimers'. */
	Link *renewals;
	Link *writers;
	int writer_count;
	Link *claimers;
	int claimer_count;

	Totals totals;
	char *write_trouble; /* why writes fail for a reason that is not in the rows, or NULL */
	char *claim_trouble; /* why a claim failed since the last one that brought items, or NULL */
	Micros claim_trouble_at;
	Micros stopping_since;
	bool has_logged_failure;
	int exit_status;
} Supervisor;

/* Serves the queue until it is told to stop, and returns the exit status. */
int supervisor_run(const Settings *settings, const Plan *plan);

/* Begins an orderly stop, as SIGTERM does. */
void supervisor_stop(Supervisor *supervisor);

/* Reconnects every link if this statement had no answer in time, as the server is probably gone. */
void supervisor_note_silence(Supervisor *supervisor, const Outcome *outcome);

/* Forgets a batch that is not being written, and counts its unsettled items as lost. */
void supervisor_drop_batch(Supervisor *supervisor, Batch *batch, const char *reason);

#endif
