/* Sharing out `ulimit -l`, which registered memory counts against. A provider registers buffers of
 * its own as traffic calls for them, and ofi_rxm crashes if it cannot. So half of the limit is kept
 * for endpoints. A quarter is for users' buffers while they are in use, and a quarter for those
 * that the provider's cache still holds. Any thread may make these calls. */
#ifndef MX_MEMLOCK_H
#define MX_MEMLOCK_H

#include <stddef.h>

enum memlock_share { MEMLOCK_ENDPOINTS, MEMLOCK_BUFFERS };

/* In bytes; SIZE_MAX if there is none, or this process is exempt. */
size_t memlock_limit(void);

/* Counts `length` bytes against a share of `limit`. ONWARD_ERR_MEMORY, which names the remedy. */
int memlock_take(size_t limit, enum memlock_share share, size_t length);
void memlock_return(enum memlock_share share, size_t length);

#endif
