/*
 * Waking every waiter at every commit would cost each item the work of them all. So one of them,
 * the watcher, follows the queue's changes and its timers, and the others sleep until it leaves.
 *
 * A waiter that leaves to claim is promised one item, and the next watcher leaves only if more can
 * be claimed than has been promised. A claim uses promises up. They also lapse after a moment,
 * since a waiter is free not to claim.
 *
 * The sleepers look for themselves once a second, in case the watcher's process is frozen. An
 * *independent* waiter, which wants several items or has changed the queue in its own transaction,
 * takes no part in this, and wakes at every change.
 *
 * wait_any is one such waiter on each of its queues. A process can sleep on only one condition
 * variable, so it leaves its latch in a list that is woken with the variable.
 */
#include "base/prelude.h"

#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "core/runs.h"
#include "ops/taking.h"
#include "ops/wait.h"
#include "runtime/own.h"

#define PROMISE_US (20 * LC_USECS_PER_MS)
#define SLEEPER_CHECK_US USECS_PER_SEC

/* How often wait_any looks at a queue if there is no memory even for its listener. */
#define POLL_US (50 * LC_USECS_PER_MS)

/* One call's wait on one queue. It is private to the backend. */
typedef struct Waiter
{
	LcWork *work;
	int32 min_items;
	bool is_independent; /* it wants several items, or has changed the queue itself */
	bool has_slept;
	bool saw_claimable;
	LcListener *listener; /* for wait_any; in shared memory, and always in a list */
} Waiter;

/* The waiters of one call of wait_any(). */
typedef struct Waiters
{
	int count;
	Waiter *each;
} Waiters;

/* What a waiter does next. */
typedef struct Sleep
{
	ConditionVariable *on; /* NULL to stop waiting */
	int64 at_most_us;
} Sleep;

/* What a waiter finds. */
typedef struct Outlook
{
	int64 claimable;
	int64 wanted;	   /* min_items, or as many as the queue's limit and rate ever give at once */
	LcInstant refills; /* when the queue's rates give more, or LC_NEVER */
} Outlook;

/*
 * Returns about how many items this transaction could claim now, and when its rates would allow
 * more. Call with the lock held.
 */
static Outlook
count_claimable(LcWork *work, int32 min_items)
{
	const LcQueue *queue = work->queue;
	const LcState *state = &queue->state;
	const LcSettings *settings = lc_settings(work);
	LcAsker asker = lc_asker(work);
	Outlook outlook = {0, Min(min_items, settings->max_in_flight), LC_NEVER};
	LcAdmission admission;

	if (asker.policy.items_per_second > 0)
		outlook.wanted = Min(outlook.wanted, (int64) lc_burst(asker.policy.items_per_second));
	if (settings->paused || lc_is_at_cost_limit(work))
		return outlook;

	admission = lc_admit_first(work, &asker);
	outlook.refills = admission.retry_at;
	if (admission.run != NULL)
	{
		LcInstant enough_at = lc_rate_admits_at(state, &asker.policy, outlook.wanted);

		if (lc_has_come(enough_at, state->now))
			enough_at = outlook.wanted > 1 ? lc_recount_offered(&work->queue->state) : LC_NEVER;
		outlook.claimable = lc_count_admissible(state, &asker);
		outlook.refills = enough_at;
	}
	return outlook;
}

/* Returns how soon something may become claimable by the mere passing of time. */
static int64
next_change_us(LcWork *work, const Outlook *outlook, LcInstant now)
{
	const LcState *state = &work->queue->state;
	LcInstant reap_at = lc_claimers_reap_at(work->queue);
	LcInstant change_at = lc_earlier(outlook->refills, lc_next_group_wake(state));

	if (!lc_has_come(reap_at, now))
		change_at = lc_earlier(change_at, reap_at);
	return Min(lc_between_us(now, change_at), lc_next_due(state) - GetCurrentTimestamp());
}

/*
 * Decides for a waiter that shares the queue with others. It leaves to claim if an item is not yet
 * promised. Otherwise it sleeps, as the watcher if there is none. Call with the lock held.
 */
static Sleep
promise_or_watch(LcWork *work, const Outlook *outlook, LcInstant now)
{
	int64 claimable = outlook->claimable;
	LcQueue *queue = work->queue;
	LcWaiters *waiters = &queue->waiters;
	int64 change_us;

	waiters->promised =
		lc_has_come(waiters->promised_until, now) ? 0 : Min(waiters->promised, claimable);
	if (claimable > waiters->promised)
	{
		waiters->promised++;
		waiters->promised_until = lc_after(now, PROMISE_US);

		/* Another watcher would have seen this first, unless it is slow or frozen. */
		waiters->watcher = 0;
		return (Sleep){0};
	}

	if (waiters->watcher != 0 && waiters->watcher != MyProcPid)
		return (Sleep){&queue->needs_watcher, SLEEPER_CHECK_US};
	waiters->watcher = MyProcPid;
	change_us = next_change_us(work, outlook, now);
	if (waiters->promised > 0)
		change_us = Min(change_us, lc_between_us(now, waiters->promised_until));
	return (Sleep){&queue->changed, change_us};
}

/*
 * Moves a listener to the list that is woken with this condition variable. Call with the lock held.
 */
static void
listen_for(LcQueue *queue, LcListener *listener, const ConditionVariable *variable)
{
	LcWaiters *waiters = &queue->waiters;

	dlist_delete(&listener->node);
	dlist_push_tail(variable == &queue->changed ? &waiters->on_changed : &waiters->on_needs_watcher,
					&listener->node);
}

/* Looks at the queue, and returns what the waiter does next. With is_last, it always stops. */
static Sleep
look_at_queue(Waiter *waiter, bool is_last)
{
	LcWork *work = waiter->work;
	Sleep sleep = {0};
	LcInstant now;
	Outlook outlook;

	lc_lock_queue(work->queue);
	lc_catch_up(work);
	outlook = count_claimable(work, waiter->min_items);
	now = lc_now();

	/* No background worker has reaped a lease, so send a caller to claim, which will. */
	if (lc_has_come(lc_claimers_reap_at(work->queue), now))
		outlook.claimable = Max(outlook.claimable, outlook.wanted);
	waiter->saw_claimable = outlook.claimable > 0;

	/* A caller that finds work on arrival returns at once, whatever has been promised. */
	if (is_last ||
		(outlook.claimable >= outlook.wanted && (waiter->is_independent || !waiter->has_slept)))
		sleep.on = NULL;
	else if (waiter->is_independent)
		sleep = (Sleep){&work->queue->changed, next_change_us(work, &outlook, now)};
	else
		sleep = promise_or_watch(work, &outlook, now);
	if (waiter->listener != NULL && sleep.on != NULL)
		listen_for(work->queue, waiter->listener, sleep.on);
	lc_unlock_queue(work->queue);
	return sleep;
}

/*
 * Ends a wait, also on error. If the queue is left without a watcher, it wakes a sleeper to become
 * one. Even a waiter that was not the watcher must do so, as it may have used up that very signal.
 */
static void
leave_waiters(int exit_code, Datum arg)
{
	LcQueue *queue = (LcQueue *) DatumGetPointer(arg);
	bool is_unwatched;

	ConditionVariableCancelSleep();
	lc_lock_queue(queue);
	if (queue->waiters.watcher == MyProcPid)
		queue->waiters.watcher = 0;
	is_unwatched = queue->waiters.watcher == 0;
	if (is_unwatched && !dlist_is_empty(&queue->waiters.on_needs_watcher))
		SetLatch(dlist_head_element(LcListener, node, &queue->waiters.on_needs_watcher)->latch);
	lc_unlock_queue(queue);
	if (is_unwatched)
		ConditionVariableSignal(&queue->needs_watcher);
}

/*
 * Waits until there is work, or the time is up. The first sleep on a condition variable only joins
 * its list and returns, so a change just after a look is not missed.
 */
static void
sleep_until_work(Waiter *waiter, LcInstant give_up_at)
{
	uint32 wait_event = lc_wait_event("LeaseClaimWait");

	for (;; waiter->has_slept = true)
	{
		int64 left_us = lc_between_us(lc_now(), give_up_at);
		Sleep sleep = look_at_queue(waiter, left_us <= 0);

		if (sleep.on == NULL)
			return;
		(void) ConditionVariableTimedSleep(
			sleep.on, lc_milliseconds(Min(left_us, sleep.at_most_us)), wait_event);
	}
}

static Waiter
waiter_on(LcQueue *queue, int32 min_items)
{
	LcWork *work = lc_work(queue);

	return (Waiter){.work = work,
					.min_items = min_items,
					.is_independent =
						min_items > 1 || work->own_jobs != NULL || work->settings != NULL};
}

bool
lc_wait(LcQueue *queue, int64 timeout_us, int32 min_items)
{
	Waiter waiter = waiter_on(queue, min_items);

	PG_ENSURE_ERROR_CLEANUP(leave_waiters, PointerGetDatum(queue));
	sleep_until_work(&waiter, lc_after(lc_now(), timeout_us));
	PG_END_ENSURE_ERROR_CLEANUP(leave_waiters, PointerGetDatum(queue));
	leave_waiters(0, PointerGetDatum(queue));
	return waiter.saw_claimable;
}

/* Gives a waiter of wait_any() its listener. If memory is too full for one, it polls instead. */
static void
start_listening(Waiter *waiter)
{
	LcQueue *queue = waiter->work->queue;

	waiter->listener = lc_host.shared_alloc(sizeof(LcListener), LC_FOR_SPLITTING);
	if (waiter->listener == NULL)
	{
		waiter->is_independent = true;
		return;
	}
	waiter->listener->latch = MyLatch;
	lc_lock_queue(queue);
	dlist_push_tail(&queue->waiters.on_needs_watcher, &waiter->listener->node);
	lc_unlock_queue(queue);
}

/* Ends a call of wait_any(), also on error, and frees its listeners. */
static void
leave_all_waiters(int exit_code, Datum arg)
{
	const Waiters *waiters = (Waiters *) DatumGetPointer(arg);

	for (Waiter *waiter = waiters->each; waiter < waiters->each + waiters->count; waiter++)
	{
		LcQueue *queue = waiter->work->queue;

		if (waiter->listener == NULL)
			continue;
		lc_lock_queue(queue);
		dlist_delete(&waiter->listener->node);
		lc_unlock_queue(queue);
		lc_host.shared_free(waiter->listener);
		leave_waiters(exit_code, PointerGetDatum(queue));
	}
}

/*
 * Returns the first waiter that has work, or else NULL, after lowering *sleep_us to the time until
 * the next look.
 */
static Waiter *
look_at_all(const Waiters *waiters, int64 *sleep_us)
{
	bool is_last = *sleep_us <= 0;

	for (Waiter *waiter = waiters->each; waiter < waiters->each + waiters->count; waiter++)
	{
		Sleep sleep;

		if (waiter->listener == NULL && !is_last)
			start_listening(waiter);
		sleep = look_at_queue(waiter, is_last);
		if (sleep.on == NULL && waiter->saw_claimable)
			return waiter;
		*sleep_us = Min(*sleep_us, sleep.at_most_us);
		if (waiter->listener == NULL)
			*sleep_us = Min(*sleep_us, POLL_US);
		waiter->has_slept = true;
	}
	return NULL;
}

static LcQueue *
sleep_until_any_work(const Waiters *waiters, LcInstant give_up_at)
{
	for (;;)
	{
		int64 left_us = lc_between_us(lc_now(), give_up_at);
		int64 sleep_us = left_us;
		Waiter *chosen;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		chosen = look_at_all(waiters, &sleep_us);
		if (chosen != NULL || left_us <= 0)
			return chosen != NULL ? chosen->work->queue : NULL;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 lc_milliseconds(sleep_us), lc_wait_event("LeaseClaimWait"));
	}
}

/* Lists a waiter on each queue, beginning with the one that has gone longest without a turn. */
static Waiters
waiters_in_turn(LcQueue *const *queues, int count)
{
	Waiters waiters = {count, palloc(count * sizeof(Waiter))};
	LcInstant *chosen_at = palloc(count * sizeof(LcInstant));

	for (int i = 0; i < count; i++)
	{
		LcInstant time;
		int at = i;

		lc_lock_queue(queues[i]);
		time = queues[i]->waiters.chosen_at;
		lc_unlock_queue(queues[i]);
		for (; at > 0 && !lc_has_come(chosen_at[at - 1], time); at--)
		{
			chosen_at[at] = chosen_at[at - 1];
			waiters.each[at] = waiters.each[at - 1];
		}
		chosen_at[at] = time;
		waiters.each[at] = waiter_on(queues[i], 1);
	}
	return waiters;
}

LcQueue *
lc_wait_any(LcQueue *const *queues, int count, int64 timeout_us)
{
	Waiters waiters = waiters_in_turn(queues, count);
	LcQueue *volatile chosen = NULL;

	PG_ENSURE_ERROR_CLEANUP(leave_all_waiters, PointerGetDatum(&waiters));
	chosen = sleep_until_any_work(&waiters, lc_after(lc_now(), timeout_us));
	PG_END_ENSURE_ERROR_CLEANUP(leave_all_waiters, PointerGetDatum(&waiters));
	leave_all_waiters(0, PointerGetDatum(&waiters));

	if (chosen != NULL)
	{
		lc_lock_queue(chosen);
		chosen->waiters.chosen_at = lc_now();
		lc_unlock_queue(chosen);
	}
	return chosen;
}
