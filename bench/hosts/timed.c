/* Times the survey's collectives one call at a time, from when all ranks are let in until the last
 * is out. Calls that followed each other closely would overlap, and hide the delay of the links.
 *
 * `timed BOARD NAME BYTES [NAME BYTES]...` prints "figure NAME BYTES MICROSECONDS CROSSED" for
 * each, with the bytes that cross between hosts in a call. A wrong value aborts the job. */
#include "../calls/survey.h"
#include "../timing.h"
#include "board.h"

#include <stdbool.h>

enum { WARM_UP = 36, CALLS_MIN = 5, CALLS_MAX = 101 };
static const double enough = 0.05; /* seconds for a figure */

static struct board *board;

/* Waits for all ranks, and returns how long after the last meeting that was. */
static double meet(void)
{
    static int meetings;
    sem_t *gate = &board->gates[meetings++ % 2];
    double opened = board->opened;
    if (++board->arrived == size) {
        board->arrived = 0;
        board->opened = now();
        for (int i = 0; i < size; i++)
            sem_post(gate);
    }
    /* The library may still hold data that it has called sent. */
    for (int found;; MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, NO_STATUS)) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 5000000;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        if (sem_timedwait(gate, &until) == 0)
            return board->opened - opened;
    }
}

static void run(const struct survey_case *c, size_t bytes)
{
    double samples[CALLS_MAX], spent = 0;
    size_t calls = 0;
    bool one_block =
        strstr(c->name, "cast") || (strstr(c->name, "reduce") && !strstr(c->name, "scatter"));
    running = c->name;
    n = (int)(bytes / sizeof(double));
    make_buffers((size_t)n * (size_t)(one_block ? 1 : size));
    if (c->prepare)
        c->prepare();
    /* Connections open, and their windows grow. */
    c->step();
    if (c->check)
        c->check();
    c->step();
    meet();
    long crossed = board->crossed;
    meet();
    while (calls < CALLS_MIN || (calls < CALLS_MAX && spent < enough)) {
        c->step();
        spent += samples[calls++] = meet();
    }
    crossed = board->crossed - crossed;
    meet();
    if (rank == 0)
        printf("figure %s %zu %.1f %ld\n", c->name, bytes, 1e6 * median(samples, calls),
               crossed / (long)calls);
    fflush(stdout);
    free_buffers();
}

/* Takes the library past what it sets up late, and once through the shared memory of each host.
 * Otherwise short calls would be timed with the faults of pages that are new. */
static void warm_up(void)
{
    enum { LENGTH = 32 * K };
    static char data[LENGTH];
    MPI_Comm host;
    int own, neighbours;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &own);
    MPI_Comm_size(host, &neighbours);
    for (int i = 0; i < WARM_UP; i++)
        MPI_Allreduce(MPI_IN_PLACE, data, LENGTH, MPI_BYTE, MPI_BOR, WORLD);
    for (int distance = 1; distance < neighbours; distance++)
        for (int i = 0; i < WARM_UP; i++)
            MPI_Sendrecv_replace(data, LENGTH, MPI_BYTE, (own + distance) % neighbours, 0,
                                 (own + neighbours - distance) % neighbours, 0, host, NO_STATUS);
    MPI_Comm_free(&host);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(argc >= 2 && argc % 2 == 0);
    board = map_board(argv[1]);
    if (rank == 0) {
        board->arrived = 0;
        require(sem_init(&board->gates[0], 1, 0) == 0 && sem_init(&board->gates[1], 1, 0) == 0);
    }
    warm_up();
    for (char **word = argv + 2; *word; word += 2) {
        const struct survey_case *c = collectives_cases;
        while (c->name && strcmp(c->name, word[0]) != 0)
            c++;
        require(c->name != NULL);
        run(c, strtoul(word[1], NULL, 10));
    }
    MPI_Finalize();
    return 0;
}
