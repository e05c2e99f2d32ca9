/*
 * intake.c
 *		Decides when to claim and when to wait, and turns claims into batches.
 *
 * While items flow, several connections can be claiming at the same time. Once the queue runs dry
 * just one waits in the server, so an idle worker takes one connection from a pooler.
 *
 * Claims pass over the jobs that are resting here, so that a throttled or failing job holds up no
 * other. wait() would promise those jobs' items, so meanwhile an empty claim is simply repeated.
 */
#include "supervisor/intake.h"

#include <string.h>
#include <sys/param.h>

#include "common/log.h"
#include "db/claims.h"
#include "devices/order.h"
#include "devices/stock.h"

/*
 * The time-outs of wait(). The shorter is for while we hold leases, since a pooler may make their
 * renewal queue behind the wait.
 */
#define LONG_WAIT SECOND
#define SHORT_WAIT (100 * MILLISECOND)

#define UNDEFINED_FUNCTION "42883"
#define INVALID_PARAMETER_VALUE "22023"

/* What the queue seems to hold, going by the last claim or wait. */
typedef enum Supply
{
	SUPPLY_FLOWING,	  /* claim at once */
	SUPPLY_TRICKLING, /* wait for a batch to fill */
	SUPPLY_DRY		  /* wait for anything */
} Supply;

/* A connection for claims. */
typedef struct Claimer
{
	Intake *intake;
	Link *link;
	Job *reading;		   /* the job that its statement is reading */
	bool passed_over_jobs; /* its last claim left the resting jobs out */
} Claimer;

struct Intake
{
	Supervisor *supervisor;
	Stock stock;
	int claims_in_flight;
	Supply supply;
	bool waiting;				   /* a wait() is in flight */
	int empty_claims;			   /* in a row */
	int errors;					   /* in a row */
	Micros resume_at;			   /* nothing is sent before this */
	Micros claim_despite_rests_at; /* the next claim, while any job is resting */
	Claimer claimers[];
};

Intake *
intake_create(Supervisor *supervisor)
{
	Intake *intake = allocate(1, sizeof(Intake) + supervisor->claimer_count * sizeof(Claimer));

	intake->supervisor = supervisor;
	for (int i = 0; i < supervisor->claimer_count; i++)
		intake->claimers[i] = (Claimer){intake, &supervisor->claimers[i]};
	return intake;
}

bool
intake_is_blocked(const Intake *intake)
{
	const Stock *stock = &intake->stock;

	return ((stock->is_backed_up || stock->is_full) && intake->claims_in_flight == 0) ||
		   stock->resting_job_count > 0 || intake->errors > 0 ||
		   intake->supervisor->renewals->connection == NULL;
}

bool
intake_is_quiet(const Intake *intake)
{
	return intake->claims_in_flight == 0;
}

bool
intake_has_run_dry(const Intake *intake)
{
	return intake_is_quiet(intake) &&
		   (intake->supply != SUPPLY_FLOWING || intake->stock.resting_job_count > 0);
}

/*
 * Returns whether the statement succeeded. If not, backs off, or stops the worker if trying again
 * cannot help. "what" completes "could not ..." in the message.
 */
static bool
check_outcome(Intake *intake, const Outcome *outcome, const char *what)
{
	if (outcome->fault == FAULT_NONE)
	{
		intake->errors = 0;
		return true;
	}

	intake->resume_at =
		clock_now() + clock_backoff(++intake->errors, 5 * MILLISECOND, SECOND, clock_chance());
	if (outcome->fault == FAULT_CONNECTION)
		supervisor_note_silence(intake->supervisor, outcome);
	else if (outcome->fault == FAULT_SETUP ||
			 strcmp(outcome->sqlstate, INVALID_PARAMETER_VALUE) == 0)
		fleet_fail(&intake->supervisor->fleet, "could not %s: %s", what, outcome->error);
	else if (outcome->fault != FAULT_CONFLICT)
		log_event((LogEvent){LOG_WARNING, "retrying"}, "could not %s: %s", what, outcome->error);
	return false;
}

/* Returns the number of items at which a batch counts as full. */
static int64_t
full_batch_items(const Supervisor *supervisor)
{
	int64_t asked = supervisor->settings->batch_items;

	return asked > 0 ? asked : supervisor->fleet.batch_items;
}

/* Notes that a claim found nothing, so that the worker waits before it claims again. */
static void
note_empty_claim(Claimer *claimer, Micros sent_at)
{
	Intake *intake = claimer->intake;
	Fleet *fleet = &intake->supervisor->fleet;

	fleet->nothing_to_claim_at = MAX(fleet->nothing_to_claim_at, sent_at);
	if (claimer->passed_over_jobs)
	{
		intake->claim_despite_rests_at = clock_now() + SHORT_WAIT;
		return;
	}
	intake->supply = SUPPLY_DRY;

	/* Do not spin if wait() keeps promising what others get first. */
	if (++intake->empty_claims > 2 * intake->supervisor->claimer_count)
		intake->resume_at = clock_now() + 2 * MILLISECOND;
}

/* Makes a batch of a claim's result, and gives it to the fleet. */
static void
add_claimed_batch(Intake *intake, Outcome *outcome)
{
	Supervisor *supervisor = intake->supervisor;
	Fleet *fleet = &supervisor->fleet;
	Job *job = job_hold(&fleet->jobs, claims_job_id(outcome->result),
						claims_job_revision(outcome->result), fleet->runner_count);
	Batch *batch = claims_read_batch(outcome->result, job, outcome->sent_at);
	bool could_be_fuller = batch->count < full_batch_items(supervisor) && !job->fully_sliced;

	if (job->id == 0 && job->reading != READ_ALL)
	{
		job_define(job, supervisor->settings->params, "", "");
		job->reading = READ_ALL;
	}
	supervisor->queue.is_old_schema = !claims_can_have_revisions(outcome->result);
	outcome->result = NULL;
	free(supervisor->claim_trouble);
	supervisor->claim_trouble = NULL;
	order_find_groups(batch);
	fleet_add_batch(fleet, batch);
	supervisor->totals.claimed += batch->count;
	intake->empty_claims = 0;
	intake->supply = could_be_fuller && supervisor->settings->batch_timeout > 0 ? SUPPLY_TRICKLING
																				: SUPPLY_FLOWING;
}

static void
on_claimed(void *context, Outcome *outcome)
{
	Claimer *claimer = context;
	Intake *intake = claimer->intake;

	intake->claims_in_flight--;
	if (outcome->fault == FAULT_UNAVAILABLE)
	{
		set_error_text(&intake->supervisor->claim_trouble, bytes_of_string(outcome->error));
		intake->supervisor->claim_trouble_at = clock_now();
	}

	/* Before ALTER EXTENSION UPDATE, no job can be passed over. */
	if (claimer->passed_over_jobs && strcmp(outcome->sqlstate, UNDEFINED_FUNCTION) == 0)
		intake->claim_despite_rests_at = clock_now() + MINUTE;
	else if (!check_outcome(intake, outcome, "claim"))
		return;
	else if (PQntuples(outcome->result) == 0)
		note_empty_claim(claimer, outcome->sent_at);
	else
		add_claimed_batch(intake, outcome);
}

/* Sends a claim that passes over the resting jobs, and counts it in the stock at once. */
static void
send_claim(Claimer *claimer)
{
	Intake *intake = claimer->intake;
	Supervisor *supervisor = intake->supervisor;
	const Plan *plan = supervisor->fleet.plan;
	const Stock *stock = &intake->stock;
	ClaimRequest request = {supervisor->settings, supervisor->fleet.batch_items,
							plan->function.uses_payload, plan->is_program,
							!supervisor->queue.is_old_schema};
	Statement statement;
	Buffer jobs = {0};

	claimer->passed_over_jobs = stock->resting_job_count > 0;
	if (claimer->passed_over_jobs)
	{
		array_begin(&jobs);
		for (int i = 0; i < stock->resting_job_count; i++)
			array_add_int8(&jobs, stock->resting_jobs[i]);
		request.except_jobs = array_end(&jobs, INT8_OID, stock->resting_job_count);
	}
	claims_draft_claim(&statement, &request);
	link_send(claimer->link, &statement, supervisor->patience, on_claimed, claimer);
	buffer_free(&jobs);

	intake->claims_in_flight++;
	intake->stock =
		stock_take(&supervisor->fleet, intake->claims_in_flight, supervisor->writer_count);
}

static void
on_waited(void *context, Outcome *outcome)
{
	Intake *intake = ((Claimer *) context)->intake;
	Supervisor *supervisor = intake->supervisor;

	intake->waiting = false;
	if (!check_outcome(intake, outcome, "wait for items"))
		return;
	if (!result_bool(outcome->result, 0))
	{
		intake->supply = SUPPLY_DRY;
		supervisor->fleet.nothing_to_claim_at = clock_now();
		intake->empty_claims = 0;
	}
	else if (intake->supply == SUPPLY_DRY && supervisor->settings->batch_timeout > 0)
		intake->supply = SUPPLY_TRICKLING;
	else
		intake->supply = SUPPLY_FLOWING;
}

/*
 * Waits in the server: for a batch to fill if items are trickling in, and otherwise for any item.
 */
static void
send_wait(Claimer *claimer)
{
	Intake *intake = claimer->intake;
	Supervisor *supervisor = intake->supervisor;
	bool filling = intake->supply == SUPPLY_TRICKLING;
	Micros timeout = filling							  ? supervisor->settings->batch_timeout
					 : supervisor->fleet.batch_count == 0 ? LONG_WAIT
														  : SHORT_WAIT;
	Statement statement;

	claims_draft_wait(&statement, supervisor->settings->queue, timeout,
					  filling ? full_batch_items(supervisor) : 1);
	link_send(claimer->link, &statement, timeout + supervisor->patience, on_waited, claimer);
	intake->waiting = true;
}

static void
warn_of_dropped_answers(const Fleet *fleet, const Job *job)
{
	if (fleet->rules.sends_requests && !job->has_sink)
		log_event((LogEvent){LOG_WARNING, "no_sink", .job = job->id},
				  "the job has no sink, so every answer of the model is dropped");
}

/*
 * Moves on to the job's next step. Only a program whose outputs are stored needs those after the
 * definition.
 */
static void
finish_reading_step(const Fleet *fleet, Job *job)
{
	if (job->reading == READ_DEFINITION)
		warn_of_dropped_answers(fleet, job);
	job->reading = fleet->plan->is_program && job->has_sink ? job->reading + 1 : READ_ALL;
}

/* Handles the result of one step of reading a job. */
static void
on_job_read(void *context, Outcome *outcome)
{
	Claimer *claimer = context;
	Fleet *fleet = &claimer->intake->supervisor->fleet;
	Job *job = claimer->reading;
	Fault fault = outcome->fault;

	/* Version 0.1.0 took params that have no form in UTF-8, or that are too large as text. */
	bool is_unsendable = fault == FAULT_VALUE || fault == FAULT_CHECK;

	job->being_read = false;
	if (fault == FAULT_NONE && !claims_read_job(job, outcome->result))
	{
		/* It was cancelled and purged since the claim. */
		FOR_EACH_BATCH (batch, fleet)
			batch->lost |= batch->job == job;
	}
	else if (job->reading == READ_DEFINITION && is_unsendable)
		fleet_pause_job(fleet, job, outcome->error);
	else if (fault == FAULT_CONNECTION || (job->reading == READ_DEFINITION && fault != FAULT_NONE))
		check_outcome(claimer->intake, outcome, "read a job");
	else
	{
		/* The later steps may fail. If the sink is broken, delivery will say so. */
		finish_reading_step(fleet, job);
	}
	job_let_go(&fleet->jobs, job);
}

static void
send_job_reading(Claimer *claimer, Job *job)
{
	Statement statement;

	/* It must outlast its batches, which can be lost meanwhile. */
	job->users++;
	job->being_read = true;
	claimer->reading = job;
	claims_draft_job_reading(&statement, job);
	link_send(claimer->link, &statement, claimer->intake->supervisor->patience, on_job_read,
			  claimer);
}

/* Returns a job whose items are waiting for it to be read, and that nobody is reading; or NULL. */
static Job *
find_unread_job(const Fleet *fleet)
{
	FOR_EACH_IN (Job, job, &fleet->jobs)
	{
		if (job->reading != READ_ALL && !job->being_read && job->pending_items > 0)
			return job;
	}
	return NULL;
}

/* Sends the idle claimer's next statement, if there is one to send. */
static void
give_claimer_work(Claimer *claimer, Poller *poller)
{
	Intake *intake = claimer->intake;
	Job *job = find_unread_job(&intake->supervisor->fleet);

	if (job != NULL)
		send_job_reading(claimer, job);
	else if (intake->waiting || !intake->stock.wants_batch)
		return;
	else if (intake->stock.resting_job_count > 0)
	{
		if (poller_is_due(poller, intake->claim_despite_rests_at))
			send_claim(claimer);
	}
	else if (intake->supply == SUPPLY_FLOWING)
		send_claim(claimer);
	else if (intake->claims_in_flight == 0)
		send_wait(claimer);
}

void
intake_advance(Intake *intake, Poller *poller)
{
	Supervisor *supervisor = intake->supervisor;
	Fleet *fleet = &supervisor->fleet;

	if (fleet->stopping)
		return;
	intake->stock = stock_take(fleet, intake->claims_in_flight, supervisor->writer_count);
	poller_wake_at(poller, intake->stock.rest_ends_at);

	/* If no more may be claimed, treat the queue as empty, so that suspects are still judged. */
	if (intake->stock.is_full && poller_is_due(poller, fleet->nothing_to_claim_at + SHORT_WAIT))
	{
		fleet->nothing_to_claim_at = clock_now();
		poller_wake_at(poller, 0);
	}

	if (!poller_is_due(poller, intake->resume_at))
		return;
	for (int i = 0; i < supervisor->claimer_count; i++)
	{
		if (supervisor->claimers[i].state == LINK_IDLE)
			give_claimer_work(&intake->claimers[i], poller);
	}
}
