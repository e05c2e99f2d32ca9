/*
 * The allocator that core/ uses, and the rules for when memory runs short.
 *
 * Each allocation says what it is for (LcNeed), and each need has two marks on the pool. Once the
 * pool is filled to the first, the allocation goes to the overflow file, so that the pool is left
 * for leases and other things in active use. If the file is full too, it may fill the pool up to
 * the second mark. The second marks rise in such a way that a full server still drains:
 *
 *   80%  New work is refused.
 *   85%  Retries are no longer delayed. A delayed retry stays in memory, while one that is ready is
 *        claimed next, and in the end is done or dead.
 *   92%  A lease can be settled only as a whole, and a claim cuts only one item off a run.
 *   98%  No more leases are made until some end.
 *
 * The rest is for purge, for maintenance, and for loading what fitted before a restart.
 */
#include "base/prelude.h"

#include "storage/shmem.h"
#include "storage/spin.h"

#include "base/settings.h"
#include "core/host.h"
#include "runtime/memory.h"
#include "runtime/overflow.h"

#define DELAY_PERCENT 85

/*
 * The file is grown from this far below the lowest mark, which leaves room for a few processes to
 * each add a few batches of runs meanwhile.
 */
#define READY_AHEAD_PERCENT 5

static const struct
{
	int overflow_percent;
	int full_percent;
} marks[] = {
	[LC_FOR_NEW_WORK] = {50, 80},  [LC_FOR_SPLITTING] = {60, 92}, [LC_FOR_CLAIMING] = {70, 98},
	[LC_FOR_DRAINING] = {70, 100}, [LC_FOR_LOADING] = {50, 100},  [LC_FOR_LOCKS] = {100, 100}};

typedef struct PoolShared
{
	slock_t lock; /* guards the pool */
	LcPool *pool;
} PoolShared;

static PoolShared *shared;

static Size
pool_bytes(void)
{
	return mul_size(lc_memory_kb, 1024);
}

static Size
shared_bytes(void)
{
	return add_size(pool_bytes(), CACHELINEALIGN(sizeof(PoolShared)));
}

static void *
alloc_in_pool(size_t bytes, int percent)
{
	void *object;

	SpinLockAcquire(&shared->lock);
	object = lc_pool_alloc(shared->pool, bytes, percent);
	SpinLockRelease(&shared->lock);
	return object;
}

/* Returns zeroed memory from the pool or the overflow file, or NULL if the need gets no more. */
static void *
shared_alloc(size_t bytes, LcNeed need)
{
	void *object = alloc_in_pool(bytes, marks[need].overflow_percent);

	if (object == NULL && need != LC_FOR_LOCKS)
		object = lc_overflow_alloc(bytes);
	if (object == NULL)
		object = alloc_in_pool(bytes, marks[need].full_percent);
	return object != NULL ? memset(object, 0, bytes) : NULL;
}

static void
shared_free(void *object)
{
	if (lc_overflow_holds(object))
	{
		lc_overflow_free(object);
		return;
	}
	SpinLockAcquire(&shared->lock);
	lc_pool_free(shared->pool, object);
	SpinLockRelease(&shared->lock);
}

static void *
local_alloc(size_t bytes)
{
	return palloc_extended(bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
}

static void
local_free(void *object)
{
	pfree(object);
}

void
lc_memory_request(void)
{
	RequestAddinShmemSpace(shared_bytes());
	lc_overflow_request_memory();
}

void
lc_memory_start(void)
{
	bool found;

	shared = ShmemInitStruct("lease_claim pool", shared_bytes(), &found);
	if (!found)
	{
		shared->pool =
			lc_pool_init((char *) shared + CACHELINEALIGN(sizeof(PoolShared)), pool_bytes());
		SpinLockInit(&shared->lock);
	}
	lc_overflow_start_memory();
	lc_host = (LcHost){shared_alloc, shared_free, local_alloc, local_free};
}

LcMemoryUse
lc_memory_use(void)
{
	LcMemoryUse use = {.total_bytes = (int64) pool_bytes()};

	SpinLockAcquire(&shared->lock);
	use.used_bytes = (int64) lc_pool_used(shared->pool);
	use.high_water_bytes = (int64) lc_pool_limit(shared->pool, marks[LC_FOR_NEW_WORK].full_percent);
	SpinLockRelease(&shared->lock);
	return use;
}

static bool
pool_is_below(int percent)
{
	bool is_below;

	SpinLockAcquire(&shared->lock);
	is_below = lc_pool_is_below(shared->pool, percent);
	SpinLockRelease(&shared->lock);
	return is_below;
}

/* Returns whether the pool is so full that the overflow file should have spare room. */
static bool
needs_overflow(void)
{
	return !pool_is_below(marks[LC_FOR_NEW_WORK].overflow_percent - READY_AHEAD_PERCENT);
}

void
lc_memory_make_room(void)
{
	if (needs_overflow())
		(void) lc_overflow_grow();
}

void
lc_memory_shrink(void)
{
	lc_overflow_shrink(needs_overflow());
}

void
lc_memory_shrink_when_quiet(void)
{
	lc_overflow_shrink_when_quiet(needs_overflow());
}

bool
lc_memory_can_delay(void)
{
	return pool_is_below(DELAY_PERCENT) || lc_overflow_grow();
}
