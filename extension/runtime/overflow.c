/*
 * Shared memory is only an index over the tables, so what does not fit the pool can live in a file
 * that needs no WAL and no recovery. The postmaster makes the file, unlinks it and maps it, so
 * every backend has it at the same address, and it goes with the server. The kernel pages out what
 * is cold, such as items that are due next month.
 *
 * Touching a page that has no disk space behind it would be a SIGBUS. So a page starts out
 * *hollow*, and is allocated from only once disk has been reserved for it, which is done ahead of
 * need. The pool's own reserve covers any burst that outruns the spare pages.
 *
 * The lock guards the table of pages and the free lists within them. It is an LWLock, since
 * touching a page may have to wait for the disk.
 */
#include "base/prelude.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "base/settings.h"
#include "core/pool.h"
#include "runtime/alarm.h"
#include "runtime/overflow.h"

#define TRANCHE "LeaseClaimOverflow"
#define FILE_NAME "lease_claim.overflow"
#define SPARE_BYTES ((size_t) 8 * 1024 * 1024)
#define SHRINK_DELAY_US USECS_PER_SEC

/* See choose_page_bytes(). */
#define SMALLEST_PAGE_BYTES ((size_t) 8 * 1024)
#define LARGEST_PAGE_BYTES ((size_t) 1024 * 1024)
#define USUAL_PAGES 16384

/* Queues need disk to drain, so we leave a tenth of the file system free, up to this much. */
#define MOST_DISK_TO_LEAVE (UINT64CONST(1) << 30)

typedef struct OverflowShared
{
	LWLock *lock; /* guards the pool and the error */
	LcPool *pool;
	size_t pages; /* never changes */
	int error;	  /* why the file last failed to grow, as an errno, or 0 */
} OverflowShared;

static OverflowShared *shared;

/* Backends inherit these from the postmaster. */
static int file = -1;
static char *region;
static size_t region_bytes;
static size_t page_bytes;

static size_t
wanted_bytes(void)
{
	return (size_t) lc_overflow_mb * 1024 * 1024;
}

/*
 * Returns the smallest page size that keeps the table of pages modest.
 *
 * Pages should be small, because each holds objects of one size, so a single job can take a whole
 * one. Which objects go to the file depends on the order in which queues are loaded. If that could
 * waste much of the file, queues that fitted before a restart might not load after it.
 */
static size_t
choose_page_bytes(void)
{
	size_t bytes = Max(SMALLEST_PAGE_BYTES, (size_t) sysconf(_SC_PAGESIZE));

	while (bytes < LARGEST_PAGE_BYTES && wanted_bytes() / bytes > USUAL_PAGES)
		bytes *= 2;
	return bytes;
}

static size_t
spare_pages(void)
{
	return SPARE_BYTES / page_bytes;
}

static Size
shared_bytes(void)
{
	return MAXALIGN(sizeof(OverflowShared)) + lc_pool_table_bytes(wanted_bytes() / page_bytes);
}

void
lc_overflow_request_memory(void)
{
	page_bytes = choose_page_bytes();
	RequestAddinShmemSpace(shared_bytes());
	RequestNamedLWLockTranche(TRANCHE, 1);
}

static void
close_file(void)
{
	if (region != NULL)
		munmap(region, region_bytes);
	if (file >= 0)
		close(file);
	region = NULL;
	region_bytes = 0;
	file = -1;
}

/* Makes the file, unlinks it and maps it. Returns false, with errno set, if it cannot. */
static bool
map_file(size_t bytes)
{
	char *path = psprintf("%s/%s", lc_overflow_directory[0] != '\0' ? lc_overflow_directory : ".",
						  FILE_NAME ".XXXXXX");
	void *address;

	file = mkostemp(path, O_CLOEXEC);
	if (file < 0 || unlink(path) < 0)
		return false;
	pfree(path);
	address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (address == MAP_FAILED)
		return false;
	region = address;
	region_bytes = bytes;

	/* Runs are reached through trees, so reading ahead is wasted. Both of these are only advice. */
	(void) madvise(region, bytes, MADV_RANDOM);
	(void) madvise(region, bytes, MADV_DONTDUMP);
	return true;
}

/* After a crash the postmaster comes here again, and must first let go of the old file. */
void
lc_overflow_start_memory(void)
{
	bool found;

	shared = ShmemInitStruct("lease_claim overflow", shared_bytes(), &found);
	if (found)
		return;
	*shared = (OverflowShared){.lock = &GetNamedLWLockTranche(TRANCHE)->lock};
	close_file();
	if (wanted_bytes() > 0 && !map_file(wanted_bytes()))
	{
		shared->error = errno;
		ereport(WARNING, errcode_for_file_access(),
				errmsg("lease_claim could not map its overflow file: %m"),
				errdetail("Queues have only lease_claim.memory."),
				errhint("Check lease_claim.overflow and lease_claim.overflow_directory."));
		close_file();
	}
	shared->pages = region_bytes / page_bytes;
	shared->pool = lc_pool_init_sparse((char *) shared + MAXALIGN(sizeof(OverflowShared)), region,
									   shared->pages, page_bytes);
}

LcOverflowUse
lc_overflow_use(void)
{
	LcOverflowUse use = {.limit_bytes = (int64) region_bytes};

	LWLockAcquire(shared->lock, LW_SHARED);
	use.file_bytes =
		(int64) ((shared->pages - lc_pool_count_pages(shared->pool, LC_HOLLOW_PAGES)) * page_bytes);
	use.used_bytes = (int64) lc_pool_used(shared->pool);
	use.error = shared->error;
	LWLockRelease(shared->lock);
	return use;
}

void *
lc_overflow_alloc(size_t bytes)
{
	void *object;

	if (region == NULL)
		return NULL;
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	object = lc_pool_alloc(shared->pool, bytes, 100);
	LWLockRelease(shared->lock);
	return object;
}

bool
lc_overflow_holds(const void *object)
{
	return lc_pool_holds(shared->pool, object);
}

void
lc_overflow_free(void *object)
{
	bool can_shrink;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	lc_pool_free(shared->pool, object);
	can_shrink = lc_pool_count_pages(shared->pool, LC_EMPTY_PAGES) > 2 * spare_pages() ||
				 lc_pool_used(shared->pool) == 0;
	LWLockRelease(shared->lock);
	if (can_shrink)
		lc_launcher_wake_by(lc_after(lc_now(), SHRINK_DELAY_US));
}

static size_t
count_empty_pages(void)
{
	size_t count;

	LWLockAcquire(shared->lock, LW_SHARED);
	count = lc_pool_count_pages(shared->pool, LC_EMPTY_PAGES);
	LWLockRelease(shared->lock);
	return count;
}

/* Takes a page off the list if the number of empty pages is in [least, most]. Else returns NULL. */
static char *
take_page_if(LcPageList list, size_t least, size_t most)
{
	char *page = NULL;
	size_t empty;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	empty = lc_pool_count_pages(shared->pool, LC_EMPTY_PAGES);
	if (empty >= least && empty <= most)
		page = lc_pool_take_page(shared->pool, list);
	LWLockRelease(shared->lock);
	return page;
}

/* Gives a hollow page its disk space, unless the disk is nearly full. Returns 0, or an errno. */
static int
reserve_disk(const char *page)
{
	struct statvfs disk;
	int error;

	if (fstatvfs(file, &disk) == 0 &&
		(uint64) disk.f_bavail * disk.f_frsize <
			Min((uint64) disk.f_blocks * disk.f_frsize / 10, MOST_DISK_TO_LEAVE))
		return ENOSPC;
	do
		error = posix_fallocate(file, page - region, page_bytes);
	while (error == EINTR);
	return error;
}

bool
lc_overflow_grow(void)
{
	int error = 0;
	char *page;

	if (region == NULL)
		return false;
	while (error == 0 && (page = take_page_if(LC_HOLLOW_PAGES, 0, spare_pages() - 1)) != NULL)
	{
		error = reserve_disk(page);
		LWLockAcquire(shared->lock, LW_EXCLUSIVE);
		lc_pool_add_page(shared->pool, error == 0 ? LC_EMPTY_PAGES : LC_HOLLOW_PAGES, page);
		shared->error = error;
		LWLockRelease(shared->lock);
	}
	return count_empty_pages() > 0;
}

/*
 * Makes an empty page hollow. Returns false if none is left to give back. A file system that cannot
 * punch holes keeps the space, and reserving it again does nothing.
 */
static bool
give_back_page(bool keep_spare)
{
	char *page = take_page_if(LC_EMPTY_PAGES, keep_spare ? spare_pages() + 1 : 1, SIZE_MAX);

	if (page == NULL)
		return false;
	(void) fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page - region, page_bytes);
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	lc_pool_add_page(shared->pool, LC_HOLLOW_PAGES, page);
	shared->error = 0;
	LWLockRelease(shared->lock);
	return true;
}

void
lc_overflow_shrink(bool keep_spare)
{
	while (give_back_page(keep_spare))
		continue;
}

/*
 * While the kernel punches a hole, which may wait for the disk, it holds up every page fault on the
 * file. A call that is freeing runs by the million takes such faults with its queue locked, so
 * renewals would wait for the disk too. Hence we let it finish first.
 */
void
lc_overflow_shrink_when_quiet(bool keep_spare)
{
	static size_t empty_before;
	static LcInstant quiet_at;

	if (count_empty_pages() > empty_before + spare_pages())
	{
		empty_before = count_empty_pages();
		quiet_at = lc_after(lc_now(), SHRINK_DELAY_US);
	}
	if (!lc_has_come(quiet_at, lc_now()))
	{
		lc_alarm_set_by(quiet_at);
		return;
	}

	/* Stop when the launcher has other work. It comes back here after that. */
	while (give_back_page(keep_spare) && !lc_has_come(lc_alarm_time(), lc_now()))
		continue;
	empty_before = count_empty_pages();
}
