/* Times every kind of MPI call, where cases.c times a few in depth.
 *
 * `survey FAMILY SCALE FOLDER [WORD]` prints "figure NAME MICROSECONDS DISTANCE" for each case of
 * the family whose name contains WORD. Sizes are multiplied by SCALE. After timing, a case runs
 * once more on cleared buffers, and a wrong value aborts the job. */
#include "../timing.h"
#include "survey.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BATCHES = 5 };

static size_t room; /* doubles in `out`, and in `in` */

/* Two cache lines that ranks 0 and 1 share without the library's help. */
static struct line {
    _Alignas(128) _Atomic long turn;
} * lines;

static void share_lines(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/lines", folder);
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    require(fd >= 0 && ftruncate(fd, 2 * sizeof *lines) == 0);
    lines = mmap(NULL, 2 * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(lines != MAP_FAILED);
}

/* Where the host has put the two cores just now; it changes within seconds, and latency with it.
 * More ranks take turns, and have no one distance. */
static const char *distance(void)
{
    enum { TRIPS = 200, TRIES = 5 };
    static long turn;
    double best = 1;
    if (size != 2)
        return "any";
    MPI_Barrier(WORLD);
    for (int try = 0; try < TRIES; try++) {
        double start = now();
        for (int i = 0; i < TRIPS; i++) {
            turn++;
            if (rank == 0)
                lines[1].turn = turn;
            for (long spins = 1; lines[rank].turn != turn; spins++)
                if (spins % 100000 == 0)
                    usleep(1); /* both may be on one core for now */
            if (rank == 1)
                lines[0].turn = turn;
        }
        double each = (now() - start) / TRIPS / 2;
        best = each < best ? each : best;
    }
    return best < 130e-9 ? "near" : "far";
}

/* Median seconds a step on the slowest rank, over batches of about 4 ms. */
static double time_step(void (*step)(void))
{
    double samples[BATCHES], slowest;
    for (int batch = -3, calls = 1; batch < BATCHES; batch++) {
        MPI_Barrier(WORLD);
        double start = now();
        for (int i = 0; i < calls; i++)
            step();
        double each = (now() - start) / calls;
        MPI_Allreduce(&each, &slowest, 1, D, MPI_MAX, WORLD);
        if (batch >= 0)
            samples[batch] = slowest;
        else
            calls = 1 + (int)(0.004 / slowest);
    }
    return median(samples, BATCHES);
}

static void check(const struct survey_case *c)
{
    MPI_Barrier(WORLD);
    memset(in, 0, (window == MPI_WIN_NULL ? room : (size_t)n) * sizeof *in);
    if (window != MPI_WIN_NULL)
        memset(exposed, 0, n * sizeof *exposed);
    if (epoch_open)
        MPI_Win_sync(window);
    steps = 0;
    MPI_Barrier(WORLD);
    c->step();
    c->check();
}

static void release(void)
{
    if (epoch_open)
        MPI_Win_unlock_all(window);
    epoch_open = 0;
    if (window != MPI_WIN_NULL) {
        MPI_Group_free(&partner);
        MPI_Win_free(&window);
    }
    if (file != MPI_FILE_NULL)
        MPI_File_close(&file);
    if (type != MPI_DATATYPE_NULL)
        MPI_Type_free(&type);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
    if (op != MPI_OP_NULL)
        MPI_Op_free(&op);
    for (int i = 0; i < 2; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    free_buffers();
}

static void run(const char *family, const struct survey_case *c, size_t bytes, double scale)
{
    running = c->name;
    n = bytes == 8 ? 1 : (int)((double)bytes * scale / 8);
    int spread = strcmp(family, "types") == 0 ? 8 : size < 3 ? 3 : size;
    room = strcmp(c->name, "cold") == 0 ? COLD : ((size_t)n + 256) * spread;
    make_buffers(room);
    if (c->prepare)
        c->prepare();
    const char *before = distance();
    double each = time_step(c->step);
    const char *after = distance();
    if (c->check)
        check(c);
    release();
    if (rank == 0)
        printf("figure %s-%zu %.5g %s\n", c->name, bytes, 1e6 * each,
               before == after ? after : "moved");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        const struct survey_case *cases;
    } families[] = {
        {"messages", messages_cases},       {"types", types_cases},
        {"collectives", collectives_cases}, {"planned", planned_cases},
        {"windows", windows_cases},         {"files", files_cases},
    };
    static char attached[4 * M];
    const struct survey_case *cases = NULL;
    for (size_t i = 0; argc >= 4 && i < sizeof families / sizeof *families; i++)
        if (strcmp(families[i].name, argv[1]) == 0)
            cases = families[i].cases;
    if (!cases) {
        fprintf(stderr, "usage: survey FAMILY SCALE FOLDER [WORD]\n");
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    folder = argv[3];
    type = MPI_DATATYPE_NULL;
    comm = MPI_COMM_NULL;
    op = MPI_OP_NULL;
    window = MPI_WIN_NULL;
    file = MPI_FILE_NULL;
    requests[0] = requests[1] = MPI_REQUEST_NULL;
    MPI_Buffer_attach(attached, sizeof attached);
    share_lines();
    for (const struct survey_case *c = cases; c->name; c++)
        for (const size_t *bytes = c->bytes; *bytes; bytes++)
            if (argc < 5 || strstr(c->name, argv[4]))
                run(argv[1], c, *bytes, strtod(argv[2], NULL));
    MPI_Finalize();
    return 0;
}
