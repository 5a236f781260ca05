#include "memlock.h"

#include <onward/status.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

static _Atomic size_t taken[2]; /* the limit is the process's, whatever its contexts */

size_t memlock_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= SIZE_MAX)
        return SIZE_MAX;
    /* Only the kernel knows whether a capability holds outside a container. This uses no memory. */
    size_t beyond = (size_t)limit.rlim_cur + 1;
    void *trial = mmap(NULL, beyond, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (trial == MAP_FAILED)
        return (size_t)limit.rlim_cur;
    munmap(trial, beyond);
    return SIZE_MAX;
}

int memlock_take(size_t limit, enum memlock_share share, size_t length)
{
    size_t parts = share == MEMLOCK_ENDPOINTS ? 2 : 4;
    size_t total = atomic_fetch_add(&taken[share], length) + length;
    if (total <= limit / parts)
        return ONWARD_OK;
    memlock_return(share, length);
    return onward_fail(ONWARD_ERR_MEMORY,
                       "the fabric needs `ulimit -l` to be at least %zu, and it is %zu: set it to "
                       "unlimited on every host",
                       total / 1024 * parts + parts, limit / 1024);
}

void memlock_return(enum memlock_share share, size_t length)
{
    atomic_fetch_sub(&taken[share], length);
}
