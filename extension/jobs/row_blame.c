/*
 * A query that fails for no rows at all is the job's fault. Otherwise the rows are halved until
 * each part succeeds or is one row, which costs two queries for each halving of each bad row.
 */
#include "base/prelude.h"

#include "base/attempt.h"
#include "base/values.h"
#include "jobs/row_blame.h"

#define MAX_DESCRIPTION_BYTES 2000

/* One run of the action, over some of the rows. */
typedef struct Trial
{
	LcRowAction action;
	void *arg;
	LcTableRow *rows;
	int count;
} Trial;

/* The search for the rows that are at fault. */
typedef struct Search
{
	Trial trial;
	bool any_succeeded;
	ErrorData *outage; /* once this is set, nothing more is tried */
} Search;

static bool
is_of_class(const ErrorData *error, int code)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == code;
}

bool
lc_is_outage(const ErrorData *error)
{
	return (is_of_class(error, ERRCODE_CONNECTION_EXCEPTION) &&
			error->sqlerrcode != ERRCODE_PROTOCOL_VIOLATION) ||
		   is_of_class(error, ERRCODE_INSUFFICIENT_RESOURCES) ||
		   is_of_class(error, ERRCODE_OPERATOR_INTERVENTION) ||
		   is_of_class(error, ERRCODE_SYSTEM_ERROR) ||
		   error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_OBJECT_IN_USE;
}

/* Returns whether an error is of a kind that mostly means a missing object or privilege. */
static bool
is_about_setup(const ErrorData *error)
{
	return is_of_class(error, ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION) ||
		   is_of_class(error, ERRCODE_INVALID_SCHEMA_NAME) ||
		   is_of_class(error, ERRCODE_FEATURE_NOT_SUPPORTED) ||
		   is_of_class(error, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE);
}

static void
run_trial(void *arg)
{
	Trial *trial = arg;

	trial->action(trial->rows, trial->count, trial->arg);
}

/* Runs the action for some of the rows, unless there is an outage. Returns its error, or NULL. */
static ErrorData *
try_rows(Search *search, LcTableRow *rows, int count)
{
	ErrorData *error = search->outage;

	search->trial.rows = rows;
	search->trial.count = count;
	if (error == NULL)
		error = lc_attempt(run_trial, &search->trial);
	for (int i = 0; i < count; i++)
		rows[i].error = error;

	if (error == NULL)
		search->any_succeeded |= count > 0;
	else if (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
			 is_of_class(error, ERRCODE_TRANSACTION_ROLLBACK))
		ReThrowError(error);
	else if (lc_is_outage(error))
		search->outage = error;
	return error;
}

/* Tries each half of rows that have failed together. */
static void
try_halves(Search *search, LcTableRow *rows, int count)
{
	int half = count / 2;

	if (count <= 1 || search->outage != NULL)
		return;
	if (try_rows(search, rows, half) != NULL)
		try_halves(search, rows, half);
	if (try_rows(search, rows + half, count - half) != NULL)
		try_halves(search, rows + half, count - half);
}

ErrorData *
lc_run_for_rows(LcRowAction action, LcTableRow *rows, int count, void *arg)
{
	Search search = {{action, arg}};
	ErrorData *error = try_rows(&search, rows, count);

	if (error == NULL || try_rows(&search, rows, 0) != NULL)
		return search.outage != NULL ? search.outage : error;
	try_halves(&search, rows, count);
	if (search.outage != NULL)
		return search.outage;

	/*
	 * If every row failed for want of an object or a privilege, blame the job: a function that the
	 * query calls can lack something that shows only with a row. But not on a retry, when a bad row
	 * may simply be alone in its lease.
	 */
	return !search.any_succeeded && is_about_setup(error) && rows[0].attempt == 1 ? error : NULL;
}

char *
lc_error_message(const char *doing, const ErrorData *error)
{
	return psprintf("could not %s: %s%s%s", doing, error->message,
					error->detail != NULL ? ": " : "", error->detail != NULL ? error->detail : "");
}

char *
lc_describe_error(const char *doing, const ErrorData *error)
{
	return lc_clip(psprintf("%s (SQLSTATE %s)", lc_error_message(doing, error),
							unpack_sql_state(error->sqlerrcode)),
				   MAX_DESCRIPTION_BYTES);
}
