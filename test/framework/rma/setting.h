/* Ways for a scenario with `own_init` to change the paths between its ranks. Include it once. */
#ifndef TEST_RMA_SETTING_H
#define TEST_RMA_SETTING_H

#include "support/support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int ranks_per_host = 1 << 20;
static _Atomic bool kernel_copies_denied;

/* For such a scenario's parameters: the "hosts" meet on loopback. */
#define SEVERAL_HOSTS "btl_tcp_if_include=lo"

/* The library finds these before the C library's. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
// NOLINTNEXTLINE(readability-redundant-declaration): this one exports it
ONWARD_API int gethostname(char *name, size_t length);
int gethostname(char *name, size_t length)
{
    const char *rank = getenv("ONWARD_RANK");
    snprintf(name, length, "host%ld", rank ? strtol(rank, NULL, 10) / ranks_per_host : 0);
    return 0;
}

__attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                 const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    errno = EPERM;
    return kernel_copies_denied ? -1
                                : syscall(SYS_process_vm_readv, pid, local, local_count, remote,
                                          remote_count, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
