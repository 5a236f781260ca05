/* What the links and the ranks share, beside the library. All hosts are this machine. */
#ifndef BENCH_BOARD_H
#define BENCH_BOARD_H

#include <err.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

struct board {
    atomic_long crossed; /* bytes between hosts, with headers and acknowledgements */
    /* A barrier that sends nothing, with the time at which it last opened. */
    atomic_int arrived;
    sem_t gates[2];
    _Atomic double opened;
};

static inline struct board *map_board(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    void *board = fd >= 0 && ftruncate(fd, sizeof(struct board)) == 0
                      ? mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    if (board == MAP_FAILED)
        err(1, "cannot map %s", path);
    close(fd);
    return board;
}

#endif
