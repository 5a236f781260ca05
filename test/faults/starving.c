/* `starving N [lasting]` is a job of two, in which rank 0's Nth allocation fails; and with
 * `lasting` the later ones too, until the library reports it. Rank 0 then prints how it went. A
 * build with AddressSanitizer also finds the leaks. */
#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long countdown;
static atomic_bool lasting, struck;
static bool reported;

#ifndef __SANITIZE_THREAD__
#ifdef __SANITIZE_ADDRESS__
#define REAL(name) "__interceptor_" #name
#else
#define REAL(name) "__libc_" #name
#endif
/* The dynamic linker calls these before a sanitizer is ready. */
#define STAND_IN __attribute__((visibility("default"), no_sanitize("address", "undefined")))

void *real_malloc(size_t size) __asm__(REAL(malloc));
void *real_calloc(size_t count, size_t size) __asm__(REAL(calloc));
void *real_realloc(void *old, size_t size) __asm__(REAL(realloc));
void *real_memalign(size_t alignment, size_t size) __asm__(REAL(memalign));

static __attribute__((no_sanitize("address", "undefined"))) bool refused(void)
{
#ifdef __SANITIZE_ADDRESS__
    if (syscall(SYS_gettid) != getpid())
        return false; /* the sanitizer's own start of a thread must not fail */
#endif
    if (!(struck && lasting) && (countdown <= 0 || --countdown != 0))
        return false;
    errno = ENOMEM;
    struck = true;
    return true;
}

STAND_IN void *malloc(size_t size)
{
    return refused() ? NULL : real_malloc(size);
}

STAND_IN void *calloc(size_t nmemb, size_t size)
{
    return refused() ? NULL : real_calloc(nmemb, size);
}

STAND_IN void *realloc(void *ptr, size_t size)
{
    return refused() ? NULL : real_realloc(ptr, size);
}

STAND_IN void *aligned_alloc(size_t alignment, size_t size)
{
    return refused() ? NULL : real_memalign(alignment, size);
}

STAND_IN void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return refused() ? MAP_FAILED : mmap64(addr, len, prot, flags, fd, offset);
}

/* libltdl and the dynamic linker drop blocks of their own when their next allocation fails. */
STAND_IN const char *leaks_to_overlook(void) __asm__("__lsan_default_suppressions");
const char *leaks_to_overlook(void)
{
    return "leak:lt__malloc\nleak:/ld-linux";
}
#endif

static onward_group *world;
static int rank;

/* Returns whether the call is worth making again. */
static bool short_of_memory(int status)
{
    if (status == ONWARD_OK)
        return false;
    while (rank == 1)
        pause(); /* the launcher ends it once rank 0 has gone */
    lasting = false;
    if (!reported)
        assert_contains(onward_last_error(), "memory");
    assert_true(struck);
    reported = true;
    return status == ONWARD_ERR_MEMORY;
}

static void pack(const struct onward_buffer *from, size_t offset, void *piece, size_t length)
{
    memcpy(piece, (char *)from->data + offset, length);
}

enum { MESSAGES = 80, LONGEST = 300000 };

static size_t length_of(int tag)
{
    static const size_t lengths[] = {LONGEST, 1000, 20000, 8};
    return lengths[tag < 8 ? tag % 4 : 3];
}

static int start(bool sending, int tag, char *data, onward_request **request)
{
    static const struct onward_layout packed = {.pack = pack};
    struct onward_buffer buffer = {data, length_of(tag), tag / 4 == 1 ? &packed : NULL};
    int status;
    do
        status = sending ? onward_isend_buffer(world, &buffer, !rank, tag, 0, request)
                         : onward_irecv(world, data, buffer.length, !rank, tag, request);
    while (short_of_memory(status));
    return status;
}

static int finish(bool sending, int tag, char *data, onward_request **request)
{
    for (;;) {
        int status = onward_wait(request, NULL);
        bool again = short_of_memory(status);
        if (!*request && (!again || (status = start(sending, tag, data, request)) != ONWARD_OK))
            return status;
    }
}

/* More messages than a pool starts with: short, long and packed. They are received last first, so
 * that most have to be kept. Returns false if the peer was given up on. */
static bool transfer(int sender)
{
    static char buffers[MESSAGES][LONGEST];
    onward_request *requests[MESSAGES];
    int status = ONWARD_OK;
    for (int tag = 0; rank == sender && tag < MESSAGES && status == ONWARD_OK; tag++) {
        paint(buffers[tag], length_of(tag), (uint64_t)tag + (uint64_t)sender);
        status = start(true, tag, buffers[tag], &requests[tag]);
    }
    for (int tag = MESSAGES; tag-- > 0 && status == ONWARD_OK;) {
        if (rank != sender)
            status = start(false, tag, buffers[tag], &requests[tag]);
        if (status == ONWARD_OK)
            status = finish(rank == sender, tag, buffers[tag], &requests[tag]);
        if (status == ONWARD_OK)
            assert_painted(buffers[tag], length_of(tag), (uint64_t)tag + (uint64_t)sender);
    }
    return status == ONWARD_OK;
}

/* The library closes the launcher's door, so inherited descriptors do not count. */
static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) > 0;
    return count;
}

int main(int argc, char **argv)
{
    const char *own_rank = getenv("ONWARD_RANK");
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    rank = own_rank && *own_rank == '1';
    int descriptors = count_descriptors();
    lasting = argc > 2;
    countdown = rank == 0 && argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    int status = onward_init(0, &world);
    short_of_memory(status);
    bool whole = status == ONWARD_OK && transfer(1) && transfer(0);
    status = onward_finalize();
    short_of_memory(status);
    if (status == ONWARD_ERR_PEER_LOST)
        descriptors += 2; /* the link and the door to the launcher, for onward_abort() */
    countdown = 0;
    lasting = false;
    assert_int_equal(count_descriptors(), descriptors);
    assert_true(whole || reported);
    if (rank == 0)
        puts(!struck ? "spared" : reported ? "reported" : "coped");
    return 0;
}
