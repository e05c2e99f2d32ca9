/* Finding whose fault it is when a query for many of a table's rows raises. */
#ifndef LC_JOBS_ROW_BLAME_H
#define LC_JOBS_ROW_BLAME_H

#include "jobs/table_rows.h"

/* Does something for the rows, which may be none. It may raise. */
typedef void (*LcRowAction)(LcTableRow *rows, int count, void *arg);

/*
 * Runs the action for all the rows that it can. Each row that it fails for alone gets the error.
 * If the fault is no row's, that error is returned, and rows that were not done have it too.
 *
 * It raises the errors that are about the caller's own transaction, such as a cancellation.
 */
extern ErrorData *lc_run_for_rows(LcRowAction action, LcTableRow *rows, int count, void *arg);

/* Returns whether an error may pass by itself, as a foreign server's absence may. */
extern bool lc_is_outage(const ErrorData *error);

/* Returns an error's SQLSTATE, message and detail as one line, after these words. */
extern char *lc_describe_error(const char *doing, const ErrorData *error);

/* The same without the SQLSTATE, for an error that is raised again under that code. */
extern char *lc_error_message(const char *doing, const ErrorData *error);

#endif
