/* Copies by process_vm_readv() and process_vm_writev().
 *
 * Each rank holds a record lock on the byte of the host's file that has its number. Asked who holds
 * it, the kernel gives the pid as the asker's namespace knows it, and nobody once the rank is gone.
 * So no pid is ever taken on trust. */
#include "segment/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A rank that refuses kernel copies says so by the kind of its lock. */
enum { ALLOWING = F_WRLCK, REFUSING = F_RDLCK };

/* A pid is asked for again after this long, which is far less than it takes to be reused. */
static const int64_t PID_LIFE = 10 * ONWARD_MILLISECOND;

struct process {
    _Atomic int64_t trusted_until;
    _Atomic pid_t pid;
    atomic_bool proven, denied;
};

static struct process *processes; /* by rank */
static bool under_valgrind;

/* Under Yama, only a process's ancestors may read it, and those of the one process that it names.
 * Naming the parent admits the launcher's other ranks. That cannot be added to a name that the
 * program gave, nor can such a name be read back, so it is done before the program starts. */
__attribute__((constructor)) static void admit_siblings(void)
{
    bool launched = getenv("ONWARD_RANK") || getenv("PMIX_RANK") || getenv("PMI_RANK");
    if (launched && getppid() > 1 && !getenv("ONWARD_NO_PTRACER"))
        prctl(PR_SET_PTRACER, (unsigned long)getppid(), 0, 0, 0);
}

static struct flock lock_of(int rank, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

int ow_kernel_join(void)
{
    /* Valgrind would not see a peer's writes, and would object to padding in what is sent. */
    const char *preloaded = getenv("LD_PRELOAD");
    under_valgrind = preloaded && strstr(preloaded, "/vgpreload_");
    processes = ow_sparse_alloc((size_t)ow_host.size * sizeof *processes);
    if (!processes)
        return onward_fail_errno("cannot join the host");
    struct flock lock = lock_of(ow_host.rank, under_valgrind ? REFUSING : ALLOWING);
    if (ow_host.file)
        fcntl(ow_host.fd, F_SETLK, &lock);
    return ONWARD_OK;
}

void ow_kernel_leave(void)
{
    ow_sparse_free(processes, (size_t)ow_host.size * sizeof *processes);
    processes = NULL;
}

/* Who holds a rank's lock; F_UNLCK if nobody does. A process cannot see its own. */
static struct flock holder_of(int rank)
{
    struct flock lock = lock_of(rank, ALLOWING);
    if (rank == ow_host.rank)
        lock.l_pid = getpid();
    else
        fcntl(ow_host.fd, F_GETLK, &lock);
    return lock;
}

bool onward_is_present(int rank)
{
    return onward_shares_memory(rank) && holder_of(rank).l_type != F_UNLCK;
}

static int deny(int rank, const char *why)
{
    if (onward_shares_memory(rank))
        processes[rank].denied = true;
    return onward_fail(ONWARD_ERR_UNSUPPORTED, "the kernel cannot copy to or from rank %d: %s",
                       rank, why);
}

static int gone(int rank)
{
    return onward_fail(ONWARD_ERR_PEER_LOST, "rank %d has gone", rank);
}

static int find_pid(int rank, pid_t *pid)
{
    if (!onward_shares_memory(rank))
        return deny(rank, "it shares no memory with this one");
    struct process *process = &processes[rank];
    if (process->denied || under_valgrind)
        return deny(rank, under_valgrind ? "valgrind is watching" : "it has refused before");
    int64_t now = onward_now();
    if (now >= process->trusted_until) {
        struct flock lock = holder_of(rank);
        if (lock.l_type == F_UNLCK)
            return gone(rank);
        if (lock.l_type == REFUSING || lock.l_pid <= 0)
            return deny(rank, lock.l_pid > 0 ? "valgrind is watching" : "it has no pid here");
        process->pid = lock.l_pid;
        process->trusted_until = now + PID_LIFE;
    }
    *pid = process->pid;
    return ONWARD_OK;
}

/* Drops `bytes` from the front of a list of pieces, and any empty ones that follow. */
static void consume(struct iovec **pieces, size_t *count, size_t bytes)
{
    for (; *count > 0 && (*pieces)->iov_len <= bytes; ++*pieces, --*count)
        bytes -= (*pieces)->iov_len;
    if (*count > 0) {
        (*pieces)->iov_base = (void *)((uintptr_t)(*pieces)->iov_base + bytes);
        (*pieces)->iov_len -= bytes;
    }
}

static int explain(int rank, int error)
{
    if (error == EFAULT)
        return onward_fail(ONWARD_ERR_ARGUMENT,
                           "a copy to or from rank %d met memory that it cannot use", rank);
    return onward_is_present(rank) ? deny(rank, strerror(error)) : gone(rank);
}

static int copy(int rank, bool write, struct iovec *local, size_t local_count, struct iovec *remote,
                size_t remote_count)
{
    for (ssize_t copied = 0;;) {
        consume(&local, &local_count, (size_t)copied);
        consume(&remote, &remote_count, (size_t)copied);
        if (local_count == 0 || remote_count == 0)
            return ONWARD_OK;
        pid_t pid = 0;
        int status = find_pid(rank, &pid);
        if (status != ONWARD_OK)
            return status;
        copied = (write ? process_vm_writev : process_vm_readv)(
            pid, local, OW_MIN(local_count, IOV_MAX), remote, OW_MIN(remote_count, IOV_MAX), 0);
        if (copied <= 0)
            return explain(rank, copied < 0 ? errno : EFAULT);
    }
}

int onward_kernel_readv(int rank, struct iovec *local, size_t local_count, struct iovec *remote,
                        size_t remote_count)
{
    return copy(rank, false, local, local_count, remote, remote_count);
}

int onward_kernel_writev(int rank, struct iovec *local, size_t local_count, struct iovec *remote,
                         size_t remote_count)
{
    return copy(rank, true, local, local_count, remote, remote_count);
}

int onward_kernel_read(int rank, void *to, uint64_t from, size_t length)
{
    return copy(rank, false, &(struct iovec){to, length}, 1,
                &(struct iovec){(void *)(uintptr_t)from, length}, 1);
}

int onward_kernel_write(int rank, uint64_t to, const void *from, size_t length)
{
    return copy(rank, true, &(struct iovec){(void *)from, length}, 1,
                &(struct iovec){(void *)(uintptr_t)to, length}, 1);
}

/* The kernel checks the right before the address, so reading from NULL tries the right alone. */
bool onward_kernel_reaches(int rank)
{
    if (!onward_shares_memory(rank) || processes[rank].denied)
        return false;
    if (!processes[rank].proven)
        processes[rank].proven = onward_kernel_read(rank, &(char){0}, 0, 1) == ONWARD_ERR_ARGUMENT;
    return processes[rank].proven;
}
