/*
 * The launcher is connected to no database. It sleeps until a queue is due, and then starts a
 * background worker in that queue's database, or wakes the one that is there. Reaping has a process
 * of its own, so that a long load or summary cannot make it late.
 *
 * Each time it wakes, it looks at every queue in shared memory, and sets its alarm for the next due
 * time. A backend that makes something due sooner brings the alarm forward (runtime/alarm.c). The
 * launcher keeps nothing that it cannot work out again, so it may be restarted at any time.
 */
#include "base/prelude.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "background/duties.h"
#include "background/launcher.h"
#include "base/settings.h"
#include "runtime/alarm.h"
#include "runtime/memory.h"
#include "runtime/schedule.h"
#include "runtime/shared_memory.h"

#define RECHECK_US (25 * LC_USECS_PER_MS)
#define LONGEST_RESTART_PAUSE_US (10 * USECS_PER_SEC)
#define MAX_DUE 256

/* One duty in one database. At most one background worker runs for each. */
typedef struct Task
{
	Oid database;
	LcDuty duty;
} Task;

/* The launcher's record of a task that is due, or whose background worker is running. */
typedef struct TaskState
{
	Task task;
	BackgroundWorkerHandle *handle; /* NULL when no worker runs */
	bool wanted;					/* the last survey found the task due */
	LcInstant start_after;			/* no new worker starts before this */
	int64 pause_us;					/* doubles while workers exit and the task stays due */
} TaskState;

/* The result of one look at all queues. */
typedef struct Survey
{
	LcInstant now;
	LcInstant next_due; /* the earliest time that has not come yet */
	int count;
	Task due[MAX_DUE];
} Survey;

static List *task_states;
static List *databases_to_load;

void
lc_launcher_init(void)
{
	BackgroundWorker launcher = {.bgw_name = "lease_claim launcher",
								 .bgw_type = "lease_claim launcher",
								 .bgw_flags =
									 BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
								 .bgw_start_time = BgWorkerStart_RecoveryFinished,
								 .bgw_restart_time = 1,
								 .bgw_library_name = "lease_claim",
								 .bgw_function_name = "lease_claim_launcher_main"};

	/* pg_upgrade has read the next transaction id before it starts the old server. */
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

/* Adds every database that takes connections, and is no template, to databases_to_load. */
static void
list_all_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	Relation table;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	table = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(table, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction = MemoryContextSwitchTo(caller);

		/* A limit below -1 marks a database whose drop was interrupted. */
		if (database->datallowconn && !database->datistemplate && database->datconnlimit >= -1)
			databases_to_load = list_append_unique_oid(databases_to_load, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(table, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/* Adds the databases that have been asked for to databases_to_load: at startup, all of them. */
static void
take_load_requests(void)
{
	Oid wanted = lc_alarm_take_load_request();

	if (wanted == LC_ALL_DATABASES)
		list_all_databases();
	else if (OidIsValid(wanted))
		databases_to_load = list_append_unique_oid(databases_to_load, wanted);
}

/* Lists the task if its time has come, and otherwise lets it count toward next_due. */
static void
note_due(Survey *survey, Task task, LcInstant due)
{
	if (!lc_has_come(due, survey->now))
	{
		survey->next_due = lc_earlier(survey->next_due, due);
		return;
	}

	/* A database's queues come together, so a repeat is among the last two. */
	for (int i = Max(survey->count - 2, 0); i < survey->count; i++)
		if (survey->due[i].database == task.database && survey->due[i].duty == task.duty)
			return;
	if (survey->count < MAX_DUE)
		survey->due[survey->count++] = task;
}

static void
survey_queue(LcQueue *queue, void *survey)
{
	note_due(survey, (Task){queue->database, LC_DUTY_REAP}, lc_reap_due(queue));
	note_due(survey, (Task){queue->database, LC_DUTY_MAINTAIN}, queue->maintain_at);
}

/* Returns the task's record, which it makes if there is none. */
static TaskState *
state_of_task(Task task)
{
	ListCell *cell;
	TaskState *state;

	foreach (cell, task_states)
	{
		state = lfirst(cell);
		if (state->task.database == task.database && state->task.duty == task.duty)
			return state;
	}
	state = palloc0(sizeof(TaskState));
	state->task = task;
	task_states = lappend(task_states, state);
	return state;
}

/* Asks the postmaster for a background worker. Returns false if no slot is free. */
static bool
start_worker(TaskState *state)
{
	static const char *const names[] = {
		[LC_DUTY_REAP] = "reaper", [LC_DUTY_MAINTAIN] = "maintainer", [LC_DUTY_LOAD] = "loader"};
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "lease_claim",
							   .bgw_function_name = "lease_claim_worker_main",
							   .bgw_main_arg = ObjectIdGetDatum(state->task.database),
							   .bgw_extra = {(char) state->task.duty},
							   .bgw_notify_pid = MyProcPid};

	snprintf(worker.bgw_type, BGW_MAXLEN, "lease_claim %s", names[state->task.duty]);
	strlcpy(worker.bgw_name, worker.bgw_type, BGW_MAXLEN);
	return RegisterDynamicBackgroundWorker(&worker, &state->handle);
}

/*
 * Wakes the task's background worker, or starts one unless the last was started too recently.
 * Returns false if no slot is free.
 */
static bool
wake_or_start_worker(TaskState *state, LcInstant now)
{
	PGPROC *process;
	pid_t pid;

	state->wanted = true;
	if (state->handle != NULL)
	{
		if (GetBackgroundWorkerPid(state->handle, &pid) == BGWH_STARTED &&
			(process = BackendPidGetProc(pid)) != NULL)
			SetLatch(&process->procLatch);
		return true;
	}
	if (!lc_has_come(state->start_after, now))
		return true;
	if (!start_worker(state))
		return false;
	state->pause_us = Min(Max(state->pause_us * 2, RECHECK_US), LONGEST_RESTART_PAUSE_US);
	state->start_after = lc_after(now, state->pause_us);
	return true;
}

/*
 * Notes which background workers have exited, and forgets the tasks that are neither due nor
 * running. Returns whether a loader is still running.
 */
static bool
review_tasks(void)
{
	bool loading = false;
	ListCell *cell;

	foreach (cell, task_states)
	{
		TaskState *state = lfirst(cell);
		pid_t pid;

		if (state->handle != NULL && GetBackgroundWorkerPid(state->handle, &pid) == BGWH_STOPPED)
		{
			pfree(state->handle);
			state->handle = NULL;
		}
		loading |= state->handle != NULL && state->task.duty == LC_DUTY_LOAD;
		if (state->wanted)
			state->wanted = false;
		else if (state->handle != NULL)
		{
			state->pause_us = 0;
			state->start_after = LC_LONG_AGO;
		}
		else
		{
			task_states = foreach_delete_current(task_states, cell);
			pfree(state);
		}
	}
	return loading;
}

/* Tells idle background workers whether we lack a slot, and logs it at most every ten minutes. */
static void
note_slots(bool lacking)
{
	static LcInstant warn_after;

	lc_alarm_note_slots(lacking);
	if (!lacking || !lc_has_come(warn_after, lc_now()))
		return;
	warn_after = lc_after(lc_now(), 10 * USECS_PER_MINUTE);
	ereport(
		LOG, errmsg("lease_claim is waiting for a background worker slot"),
		errhint("Raise max_worker_processes, or call lease_claim.maintain() from time to time."));
}

/*
 * Starts or wakes a background worker for each due task, reapers first. Returns when to look again.
 */
static LcInstant
launch_due_tasks(void)
{
	Survey survey = {.now = lc_now(), .next_due = LC_NEVER};
	bool loading = review_tasks();
	bool slots = true;

	lc_directory_walk(survey_queue, &survey);
	for (LcDuty duty = LC_DUTY_REAP; duty <= LC_DUTY_MAINTAIN; duty++)
		for (int i = 0; i < survey.count; i++)
			if (survey.due[i].duty == duty)
				slots &= wake_or_start_worker(state_of_task(survey.due[i]), survey.now);

	/* Load one database at a time. The exit of its loader wakes us for the next. */
	take_load_requests();
	if (!loading && slots && databases_to_load != NIL)
	{
		slots = start_worker(state_of_task((Task){linitial_oid(databases_to_load), LC_DUTY_LOAD}));
		if (slots)
			databases_to_load = list_delete_first(databases_to_load);
	}

	note_slots(!slots);
	return survey.count > 0 || !slots
			   ? lc_earlier(survey.next_due, lc_after(survey.now, RECHECK_US))
			   : survey.next_due;
}

static void
withdraw_latch(int code, Datum arg)
{
	lc_alarm_attach(NULL);
}

void
lease_claim_launcher_main(Datum arg)
{
	uint32 wait_event;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	wait_event = lc_wait_event("LeaseClaimLauncher");
	before_shmem_exit(withdraw_latch, 0);
	lc_alarm_attach(MyLatch);

	while (!ShutdownRequestPending)
	{
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		if (lc_background_worker)
		{
			lc_alarm_clear_if_past();
			lc_alarm_set_by(launch_due_tasks());
			lc_memory_shrink_when_quiet();
		}
		if (!ShutdownRequestPending)
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 lc_milliseconds(lc_between_us(
								 lc_now(), lc_background_worker ? lc_alarm_time() : LC_NEVER)),
							 wait_event);
	}

	/*
	 * Do not exit with 0, which would keep the postmaster from starting us again after
	 * pg_terminate_backend.
	 */
	proc_exit(1);
}
