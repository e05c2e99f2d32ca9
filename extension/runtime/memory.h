/* The memory that all queues share: a fixed pool, and behind it the overflow file. */
#ifndef LC_RUNTIME_MEMORY_H
#define LC_RUNTIME_MEMORY_H

typedef struct LcMemoryUse
{
	int64 total_bytes;
	int64 used_bytes;
	int64 high_water_bytes; /* above which new work is refused */
} LcMemoryUse;

/* For the hooks that request and start shared memory. */
extern void lc_memory_request(void);
extern void lc_memory_start(void);

/* Returns the size and use of the pool, without the overflow file. */
extern LcMemoryUse lc_memory_use(void);

/*
 * Grows the overflow file ahead of need, if the pool is nearly at the mark where it overflows. An
 * allocation under a queue's lock cannot do that itself. Call this with no LWLock held, before
 * allocating and then every LC_RUNS_PER_ROOM runs.
 */
extern void lc_memory_make_room(void);
#define LC_RUNS_PER_ROOM 500

/* Gives back the disk space that the overflow file no longer needs. */
extern void lc_memory_shrink(void);

/* The same for the launcher, which does it a little at a time, and not beside a bulk call. */
extern void lc_memory_shrink_when_quiet(void);

/* Returns whether a failed item may wait for its retry, for which it may need a run of its own. */
extern bool lc_memory_can_delay(void);

#endif
