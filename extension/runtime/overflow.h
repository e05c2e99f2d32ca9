/* The scratch file that takes what the pool has no room for. overflow.c explains it. */
#ifndef LC_RUNTIME_OVERFLOW_H
#define LC_RUNTIME_OVERFLOW_H

typedef struct LcOverflowUse
{
	int64 limit_bytes;
	int64 file_bytes; /* on disk */
	int64 used_bytes;
	int error; /* the errno with which it last failed to grow, or 0 */
} LcOverflowUse;

/* For the hooks that request and start shared memory. */
extern void lc_overflow_request_memory(void);
extern void lc_overflow_start_memory(void);

/* Returns the file's limit, size and use. */
extern LcOverflowUse lc_overflow_use(void);

/*
 * These allocate and free objects in the file. They never change its size, so they are safe under a
 * queue's lock and in a transaction callback. An allocation returns NULL if there is no room.
 */
extern void *lc_overflow_alloc(size_t bytes);
extern bool lc_overflow_holds(const void *object);
extern void lc_overflow_free(void *object);

/* Tries to give the file its spare room, and returns whether it has any. Hold no LWLock. */
extern bool lc_overflow_grow(void);

/* Gives empty pages back to the file system: all, or all but the spare room. Hold no LWLock. */
extern void lc_overflow_shrink(bool keep_spare);

/* The same for the launcher, but it waits while pages are being emptied quickly. */
extern void lc_overflow_shrink_when_quiet(bool keep_spare);

#endif
