/*
 * The claim asks for one item's input at a time, and we fetch a chunk of rows ahead of it. An item
 * with no input, or whose fetch raised, stays in the lease but is not sent. Once the lease is
 * recorded, those are completed or failed in the claim's own transaction, with on_delete's writes.
 *
 * No error of one job's may fail the claim, as that job would be first in the next claim too. A job
 * that cannot be fetched is paused. One that meets an outage is passed over, and its error is
 * raised only if the claim finds nothing else to do.
 *
 * Nor may a job outlast a caller that gives up, as workers do. For those, a lock that is not
 * granted soon is an outage, and a row that takes too long to fetch fails.
 */
#include "base/prelude.h"

#include "access/xact.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/sql.h"
#include "base/time_limit.h"
#include "base/vector.h"
#include "jobs/definition.h"
#include "jobs/fetch_pace.h"
#include "jobs/follow.h"
#include "jobs/key_claims.h"
#include "jobs/on_delete.h"
#include "jobs/row_blame.h"
#include "jobs/sent_inputs.h"
#include "jobs/table_claim.h"
#include "ops/complete.h"
#include "ops/job_control.h"

/* A worker gives up on a claim after the lease's ttl, within these bounds. */
#define LEAST_WORKER_WAIT_MS 5000
#define MOST_WORKER_WAIT_MS 30000

#define LOCK_WAIT_MS 250

/* After so many rows that each take too long, the job is at fault. */
#define MAX_SLOW_ROWS 3

/* A chunk aims at no more than CHUNK_BYTES, and is given up if it passes MAX_CHUNK_BYTES. */
#define CHUNK_BYTES (INT64CONST(16) * 1024 * 1024)
#define MAX_CHUNK_BYTES (4 * CHUNK_BYTES)

/* This bounds one run of on_delete. The claim then goes on with another lease. */
#define MAX_UNSENT_PER_LEASE 10000

/* The LcFetcher of one claim. */
typedef struct TableClaim
{
	LcFetcher fetcher;
	LcClaim *claim;
	int64 bytes_left; /* in the claim's result */
	int patience_ms;  /* or 0 if the caller waits for as long as it takes */
	bool is_for_worker;
	LcInstant stop_at;
	bool has_fetched;
	bool follows_writes; /* the caller's transaction had written before the claim */

	LcIds mergeable; /* of the current step, sorted; see key_claims.h */

	/* of the current lease */
	MemoryContext context; /* NULL before its first item */
	LcJobDefinition definition;
	LcVector skipped; /* of LcTableRow, as is the next */
	LcVector failed;
	LcVector merged;	  /* the ids of items that another item of their key stands for */
	ErrorData *job_error; /* that was no row's fault, or NULL */
	const char *job_error_doing;
	bool needs_fingerprints;
	LcVector fingerprints; /* of LcItemFingerprint */

	/* the rows that were fetched ahead */
	MemoryContext chunk_context;
	LcTableRow *chunk;
	int chunk_count;
	int chunk_next;
	bool chunk_is_too_large;
} TableClaim;

/* Sets up for the first item of a lease, whose job may differ from the last one's. */
static void
begin_lease(TableClaim *claim, LcQueue *queue, int64 job)
{
	MemoryContext caller;

	claim->context =
		AllocSetContextCreate(CurrentMemoryContext, "lease_claim fetch", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(claim->context);
	claim->chunk_context =
		AllocSetContextCreate(claim->context, "lease_claim chunk", ALLOCSET_DEFAULT_SIZES);
	claim->definition = lc_job_definition_since(job, lc_job_copy(queue, job).revision);
	claim->skipped = lc_vector(sizeof(LcTableRow));
	claim->failed = lc_vector(sizeof(LcTableRow));
	claim->merged = lc_vector(sizeof(int64));
	claim->job_error = NULL;
	claim->needs_fingerprints = lc_needs_fingerprints(&claim->definition);
	claim->fingerprints = lc_vector(sizeof(LcItemFingerprint));
	claim->chunk_count = claim->chunk_next = 0;
	MemoryContextSwitchTo(caller);
}

static void
take_keys(LcFetcher *fetcher, LcTaking *taking, Snapshot snapshot, LcSpans *taken)
{
	TableClaim *claim = (TableClaim *) fetcher;

	if (claim->mergeable.ids != NULL)
		pfree(claim->mergeable.ids);
	claim->mergeable = lc_claim_keys(taking, snapshot, taken);
}

static bool
is_mergeable(const TableClaim *claim, int64 id)
{
	return claim->mergeable.count > 0 && lc_ids_contain(&claim->mergeable, id);
}

/* Reads the keys of up to max_rows items, from this id of the first span on. */
static void
read_keys(TableClaim *claim, const LcUnread *unread, int64 id, int max_rows)
{
	LcReader reader = {.snapshot = unread->snapshot};
	LcVector rows = lc_vector(sizeof(LcTableRow));
	LcItem item;

	for (const LcSpan *next = unread->span; next < unread->end; next++)
	{
		LcSpan span = *next;

		if (next == unread->span)
			span.first = id;
		span.end = Min(span.end, span.first + max_rows - (int64) rows.count);
		lc_reader_seek(&reader, &span);
		while (lc_read_next(unread->queue, &reader, &span, &item))
			if (!is_mergeable(claim, item.id))
				*(LcTableRow *) lc_vector_push(&rows) = lc_table_row(&item, &span);
		if (reader.next_id < next->end)
			break;
	}
	lc_reader_end(&reader);
	claim->chunk = rows.data;
	claim->chunk_count = (int) rows.count;
	claim->chunk_next = 0;
}

static void
fetch_rows(LcTableRow *rows, int count, void *arg)
{
	TableClaim *claim = arg;

	if (claim->definition.table.follow)
		lc_follow_before_fetch(&claim->definition);
	claim->chunk_is_too_large |= !lc_table_fetch(&claim->definition, rows, count, MAX_CHUNK_BYTES);
}

static void
check_not_hidden(LcTableRow *rows, int count, void *arg)
{
	TableClaim *claim = arg;

	/* All of the chunk, even when asked for none, since what is hidden is the job's fault. */
	lc_table_check_not_hidden(&claim->definition, claim->chunk, claim->chunk_count);
}

/*
 * Keeps the first error that is the job's and no row's, with what we were doing. NULL is ignored.
 */
static void
note_job_error(TableClaim *claim, const char *doing, ErrorData *error)
{
	if (error == NULL || claim->job_error != NULL)
		return;
	claim->job_error = error;
	claim->job_error_doing = doing;
}

/* As lc_run_for_rows, but waits only briefly for each lock if the caller may give up. */
static ErrorData *
run_for_rows(TableClaim *claim, LcRowAction action, LcTableRow *rows, int count)
{
	int wait_ms = Min((claim->patience_ms + 3) / 4, LOCK_WAIT_MS);
	int settings = NewGUCNestLevel();
	ErrorData *error;

	if (wait_ms > 0 && (LockTimeout == 0 || LockTimeout > wait_ms))
		lc_set_locally("lock_timeout", psprintf("%d", wait_ms));
	error = lc_run_for_rows(action, rows, count, claim);
	AtEOXact_GUC(true, settings);
	return error;
}

/*
 * Returns how long one fetch may take, or 0 for no limit. It is a third of the time for which the
 * caller will wait, which leaves room for a second try.
 */
static int
time_limit_ms(const TableClaim *claim, int64 ttl_us)
{
	int64 wait_ms = Min(Max(ttl_us / LC_USECS_PER_MS, LEAST_WORKER_WAIT_MS), MOST_WORKER_WAIT_MS);

	if (StatementTimeout > 0 && (!claim->is_for_worker || StatementTimeout < wait_ms))
		return StatementTimeout / 3 + 1;
	return claim->is_for_worker ? (int) wait_ms / 3 : 0;
}

static void
fetch_all_rows(void *arg)
{
	TableClaim *claim = arg;

	claim->chunk_is_too_large = false;
	note_job_error(claim, "fetch the job's rows",
				   run_for_rows(claim, fetch_rows, claim->chunk, claim->chunk_count));
}

/* Blames the chunk's one row for taking too long, and the job too after MAX_SLOW_ROWS in a row. */
static void
blame_slow_row(TableClaim *claim, int limit_ms)
{
	LcFetchPace *pace = lc_fetch_pace(claim->definition.id);
	ErrorData *error = palloc0(sizeof(ErrorData));

	error->sqlerrcode = ERRCODE_PROGRAM_LIMIT_EXCEEDED;
	error->message = psprintf("one row took longer than %d ms", limit_ms);
	claim->chunk->error = error;
	pace->slow_rows += claim->chunk->attempt == 1;
	if (pace->slow_rows < MAX_SLOW_ROWS)
		return;
	pace->slow_rows = 0;
	note_job_error(claim, "fetch the job's rows", error);
}

static int64
chunk_bytes(const TableClaim *claim)
{
	int64 bytes = 0;

	for (LcTableRow *row = claim->chunk; row < claim->chunk + claim->chunk_count; row++)
		bytes += lc_raw_bytes(row->item.data) + lc_raw_bytes(row->item.payload);
	return bytes;
}

/* Fetches the chunk's rows. Returns false if they were too many, and the next try has fewer. */
static bool
try_chunk(TableClaim *claim, int limit_ms)
{
	LcInstant began = lc_now();
	bool is_in_time = lc_run_within(limit_ms, fetch_all_rows, claim);
	LcFetchPace *pace = lc_fetch_pace(claim->definition.id);

	if (!is_in_time && claim->chunk_count > 1)
	{
		lc_note_slow_fetch(pace, claim->chunk_count);
		return false;
	}
	if (!is_in_time)
		blame_slow_row(claim, limit_ms);
	else if (claim->job_error == NULL && claim->chunk_is_too_large)
	{
		pace->row_bytes = 2 * MAX_CHUNK_BYTES / claim->chunk_count;
		return false;
	}
	else if (claim->job_error == NULL)
		lc_note_fetch(pace, claim->chunk_count, chunk_bytes(claim), lc_between_us(began, lc_now()),
					  limit_ms);
	return true;
}

/* Fetches the rows of the items from this id on, or sets job_error. */
static void
fetch_chunk(TableClaim *claim, const LcUnread *unread, int64 id)
{
	MemoryContext caller = MemoryContextSwitchTo(claim->chunk_context);
	int64 bytes = Min(claim->bytes_left, CHUNK_BYTES);
	bool lacks_inputs = false;

	do
	{
		MemoryContextReset(claim->chunk_context);
		read_keys(claim, unread, id, lc_rows_to_fetch(lc_fetch_pace(claim->definition.id), bytes));
	} while (!try_chunk(claim, time_limit_ms(claim, unread->ttl_us)));
	claim->has_fetched = true;

	for (LcTableRow *row = claim->chunk; row < claim->chunk + claim->chunk_count; row++)
	{
		/* Its fetch raised, so there is no question of its being hidden. */
		row->exists |= row->error != NULL;
		lacks_inputs |= row->item.data == 0 && row->error == NULL;
	}
	if (claim->job_error == NULL && lacks_inputs)
		note_job_error(claim, "fetch the job's rows",
					   run_for_rows(claim, check_not_hidden, claim->chunk, 0));
	MemoryContextSwitchTo(caller);
}

/* Keeps a row that is not sent, for the end of the lease. */
static LcFetched
set_aside(TableClaim *claim, const LcItem *item, const LcSpan *span, const LcTableRow *fetched)
{
	MemoryContext caller = MemoryContextSwitchTo(claim->context);
	LcTableRow row = lc_table_row(item, span);

	if (fetched->error != NULL)
		row.failure = lc_describe_error("fetch the row", fetched->error);
	else if (fetched->is_ambiguous)
		row.failure = LC_AMBIGUOUS_KEY;
	*(LcTableRow *) lc_vector_push(row.failure != NULL ? &claim->failed : &claim->skipped) = row;
	MemoryContextSwitchTo(caller);
	return LC_NOT_TO_SEND;
}

static size_t
count_unsent(const TableClaim *claim)
{
	return claim->skipped.count + claim->failed.count + claim->merged.count;
}

/* Returns whether the lease should end here, without another chunk. */
static bool
should_end_lease(const TableClaim *claim)
{
	size_t unsent = count_unsent(claim);

	return unsent >= MAX_UNSENT_PER_LEASE ||
		   ((unsent > 0 || claim->has_fetched) && lc_has_come(claim->stop_at, lc_now()));
}

/* LcFetcher.fetch: gives an item its input from the chunk, fetching another chunk if need be. */
static LcFetched
fetch_item(LcFetcher *fetcher, const LcUnread *unread, LcItem *item)
{
	TableClaim *claim = (TableClaim *) fetcher;
	const LcTableRow *row;

	if (claim->context == NULL)
		begin_lease(claim, unread->queue, unread->span->job);
	if (claim->chunk_next == claim->chunk_count && should_end_lease(claim))
		return LC_NOT_NOW;
	if (is_mergeable(claim, item->id))
	{
		*(int64 *) lc_vector_push(&claim->merged) = item->id;
		return LC_NOT_TO_SEND;
	}
	if (claim->chunk_next == claim->chunk_count)
		fetch_chunk(claim, unread, item->id);
	if (claim->job_error != NULL)
		return LC_NOT_NOW;

	row = &claim->chunk[claim->chunk_next++];
	lc_assert(row->item.id == item->id);
	if (row->item.data == 0 || row->error != NULL || row->is_ambiguous)
		return set_aside(claim, item, unread->span, row);
	item->data = row->item.data;
	item->payload = row->item.payload;
	item->cost = row->item.cost;
	claim->bytes_left -= lc_raw_bytes(item->data) + lc_raw_bytes(item->payload);
	if (claim->needs_fingerprints)
		*(LcItemFingerprint *) lc_vector_push(&claim->fingerprints) = lc_take_fingerprint(item);
	return LC_FETCHED;
}

static void
run_on_delete(LcTableRow *rows, int count, void *arg)
{
	TableClaim *claim = arg;

	lc_on_delete_run(&claim->definition, rows, count);

	/* The caller's own writes may break a deferred constraint for now. */
	if (!claim->follows_writes)
		lc_check_deferred_constraints();
}

static void
fail_item(LcWork *work, LcToken token, int64 id, const char *error)
{
	LcSettlement settlement = lc_settlement_get(work, token, &(LcIds){1, &id});

	(void) lc_fail(work, &settlement, (LcBlame){.named = true}, LC_USE_BACKOFF, error);
}

/* Completes the rows that on_delete takes. Others fail, or are released if the job is at fault. */
static void
settle_skipped(TableClaim *claim, LcWork *work, LcToken token)
{
	LcTableRow *rows = claim->skipped.data;
	int count = (int) claim->skipped.count;
	LcIds done = {.ids = palloc(count * sizeof(int64))};
	LcIds undone = {.ids = palloc(count * sizeof(int64))};
	ErrorData *error = NULL;

	if (count > 0 && claim->definition.table.on_delete != NULL)
		error = run_for_rows(claim, run_on_delete, rows, count);
	note_job_error(claim, "run on_delete", error);

	for (LcTableRow *row = rows; row < rows + count; row++)
	{
		if (row->error == NULL)
			done.ids[done.count++] = row->item.id;
		else if (error != NULL)
			undone.ids[undone.count++] = row->item.id;
		else
			fail_item(work, token, row->item.id, lc_describe_error("run on_delete", row->error));
	}
	lc_settle_ids(work, token, done, LC_COMPLETED, LC_SKIP_REASON);
	lc_settle_ids(work, token, undone, LC_RELEASED, NULL);
}

/* Keeps the rest of this claim from taking the job's items. */
static void
pass_over_job(TableClaim *claim)
{
	LcJobSet *set = &claim->claim->request.asker.skipped;
	int64 *ids = palloc((set->count + 1) * sizeof(int64));
	size_t place = set->count;

	for (size_t i = 0; i < set->count; i++)
		ids[i] = set->ids[i];
	for (; place > 0 && ids[place - 1] > claim->definition.id; place--)
		ids[place] = ids[place - 1];
	ids[place] = claim->definition.id;
	*set = (LcJobSet){set->count + 1, ids};
}

/* Acts on the job's error: passes over the job, and pauses it unless the error is an outage. */
static void
stop_job(TableClaim *claim, LcWork *work)
{
	char *reason;

	pass_over_job(claim);
	if (lc_is_outage(claim->job_error))
	{
		claim->fetcher.outage = lc_error_message(claim->job_error_doing, claim->job_error);
		claim->fetcher.outage_code = claim->job_error->sqlerrcode;
		return;
	}
	reason = lc_describe_error(claim->job_error_doing, claim->job_error);
	claim->fetcher.has_changed_queue = true;
	if (lc_job_pause(work, claim->definition.id, reason))
		ereport(WARNING, errmsg("job " INT64_FORMAT " is paused: %s", claim->definition.id, reason),
				errhint("Mend the cause, and call lease_claim.resume_job()."));
}

/* LcFetcher.end_lease: settles the items that were not sent, and acts on any error of the job's. */
static bool
end_lease(LcFetcher *fetcher, LcWork *work, LcToken token)
{
	TableClaim *claim = (TableClaim *) fetcher;
	const LcTableRow *failed = claim->failed.data;
	MemoryContext caller;
	bool may_go_on;

	if (claim->context == NULL)
		return false;
	may_go_on = count_unsent(claim) > 0 || claim->job_error != NULL;

	caller = MemoryContextSwitchTo(claim->context);
	lc_keep_fingerprints(work->queue, &token, &claim->fingerprints);
	settle_skipped(claim, work, token);
	lc_settle_ids(work, token, (LcIds){(int) claim->merged.count, claim->merged.data}, LC_COMPLETED,
				  LC_MERGE_REASON);
	for (size_t i = 0; i < claim->failed.count; i++)
		fail_item(work, token, failed[i].item.id, failed[i].failure);
	MemoryContextSwitchTo(caller);

	fetcher->has_changed_queue |= claim->job_error == NULL && count_unsent(claim) > 0;
	if (claim->job_error != NULL)
		stop_job(claim, work);
	MemoryContextDelete(claim->context);
	claim->context = NULL;
	return may_go_on && !lc_has_come(claim->stop_at, lc_now());
}

LcFetcher *
lc_table_fetcher(LcClaim *claim, int64 max_bytes, int patience_ms)
{
	TableClaim *fetcher = palloc(sizeof(TableClaim));
	bool is_for_worker = patience_ms > 0;

	/* A claim that timed out would leave the same rows for the next. */
	if (StatementTimeout > 0 && (patience_ms == 0 || patience_ms > StatementTimeout / 4))
		patience_ms = StatementTimeout / 4 + 1;
	*fetcher = (TableClaim){{take_keys, fetch_item, end_lease},
							claim,
							max_bytes,
							patience_ms,
							is_for_worker,
							patience_ms > 0 ? lc_after(lc_now(), patience_ms * LC_USECS_PER_MS)
											: LC_NEVER};
	fetcher->follows_writes = TransactionIdIsValid(GetTopTransactionIdIfAny());
	return &fetcher->fetcher;
}
