/* How CPU time, memory and descriptors grow with ranks, pending requests and queue depth.
 * `scale LAUNCHER` prints the tables, by running `scale CASE COUNT` as a job for each row. */
#include <dirent.h>
#include <onward.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LAUNCHES = 5 };

static onward_group *world;
static int rank, size;

static void check(int status)
{
    if (status != ONWARD_OK)
        onward_abort(1, "%s", onward_last_error());
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double kibibytes(const char *path, const char *field)
{
    char line[256];
    double value = 0;
    FILE *file = fopen(path, "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtod(line + strlen(field), NULL);
    if (file)
        fclose(file);
    return value;
}

static double own_memory(void)
{
    return kibibytes("/proc/self/smaps_rollup", "Anonymous:");
}

static double descriptors(void)
{
    int count = -3; /* the two dots, and the listing's own */
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* Prints the mean over the ranks. A shared page counts once, split among those that map it. */
static void print_footprint(void)
{
    check(onward_barrier(world));
    double figures[] = {own_memory(), kibibytes("/proc/self/smaps_rollup", "Pss_Shmem:"),
                        kibibytes("/proc/self/status", "VmPTE:"), descriptors()};
    enum { FIGURES = sizeof figures / sizeof *figures };
    check(onward_allreduce(world, figures, figures, FIGURES, ONWARD_DOUBLE, ONWARD_SUM));
    for (int i = 0; rank == 0 && i < FIGURES; i++)
        printf(" %8.0f", figures[i] / size);
}

static void footprint(void)
{
    static char out[4096], in[sizeof out];
    print_footprint();
    for (int step = 1; step < size; step++) {
        onward_request *send;
        check(onward_isend(world, out, sizeof out, (rank + step) % size, 0, &send));
        check(onward_recv(world, in, sizeof in, (rank + size - step) % size, 0, NULL));
        check(onward_wait(&send, NULL));
    }
    print_footprint();
    if (rank == 0)
        putchar('\n');
}

/* Rank 0 sends a message with each tag, and rank 1 receives them in the opposite order. The early
 * rank starts all its operations before the other starts any. */
static void match(int count, int early, onward_request **requests)
{
    if (rank != early)
        check(onward_recv(world, NULL, 0, early, count, NULL));
    for (int i = 0; i < count; i++)
        check(rank == 0 ? onward_isend(world, NULL, 0, 1, i, &requests[i])
                        : onward_irecv(world, NULL, 0, 0, count - 1 - i, &requests[i]));
    if (rank == early)
        check(onward_isend(world, NULL, 0, !early, count, &requests[count]));
}

static void barriers(int count, onward_request **requests)
{
    if (rank == 1)
        check(onward_recv(world, NULL, 0, 0, 0, NULL));
    for (int i = 0; i < count; i++)
        check(onward_ibarrier(world, &requests[i]));
    if (rank == 0)
        check(onward_send(world, NULL, 0, 1, 0));
}

static void pile_up(const char *what, int count)
{
    onward_request **requests = calloc((size_t)count + 1, sizeof(onward_request *));
    if (!requests)
        onward_abort(1, "out of memory");
    check(onward_barrier(world));
    double used[] = {-cpu_seconds(), -own_memory()};
    if (strcmp(what, "barriers") == 0)
        barriers(count, requests);
    else
        match(count, strcmp(what, "receives") == 0, requests);
    check(onward_wait_all((size_t)count + 1, requests, ONWARD_FOREVER, NULL));
    used[0] += cpu_seconds();
    used[1] += own_memory();
    check(onward_allreduce(world, used, used, 2, ONWARD_DOUBLE, ONWARD_SUM));
    if (rank == 0)
        printf(" %8.0f %8.0f\n", used[0] * 1e9 / count, used[1] * 1024 / count);
    free(requests);
}

static int run_rank(const char *what, int count)
{
    check(onward_init(0, &world));
    rank = onward_group_rank(world);
    size = onward_group_size(world);
    if (strcmp(what, "footprint") == 0)
        footprint();
    else if (strcmp(what, "start") != 0)
        pile_up(what, count);
    check(onward_finalize());
    return 0;
}

/* Returns the CPU time of the launcher and all the ranks, in milliseconds. */
static double launch(char **argv, const char *btl, int ranks, const char *what, int count)
{
    char numbers[2][16];
    snprintf(numbers[0], sizeof numbers[0], "%d", ranks);
    snprintf(numbers[1], sizeof numbers[1], "%d", count);
    const char *words[] = {argv[1], "-n",    numbers[0], "--mca",    "btl",
                           btl,     argv[0], what,       numbers[1], NULL};
    struct rusage usage;
    pid_t job;
    int status;
    fflush(stdout);
    if (posix_spawnp(&job, words[0], NULL, NULL, (char **)words, environ) != 0 ||
        wait4(job, &status, 0, &usage) != job || status != 0) {
        fprintf(stderr, "\nscale: `%s -n %d` failed in the case '%s'\n", words[0], ranks, what);
        exit(1);
    }
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3;
}

static void print_tables(char **argv, const char *btl)
{
    static const struct {
        const char *name;
        int most;
    } piles[] = {{"receives", 1000000}, {"messages", 1000000}, {"barriers", 100000}};
    static const int jobs[] = {2, 16, 64, 256};
    printf("\n%s: CPU time to start and end a job, the least of %d\n", btl, LAUNCHES);
    printf("%8s %8s %8s\n", "ranks", "ms", "ms/rank");
    for (int ranks = 25; ranks <= 250; ranks *= 10) {
        double least = 0;
        for (int i = 0; i < LAUNCHES; i++) {
            double time = launch(argv, btl, ranks, "start", 0);
            least = i == 0 || time < least ? time : least;
        }
        printf("%8d %8.0f %8.2f\n", ranks, least, least / ranks);
    }
    printf("\n%s: CPU time and memory of both ranks, for each of many\n", btl);
    printf("%8s %8s %8s %8s\n", "pending", "count", "ns", "bytes");
    for (size_t i = 0; i < sizeof piles / sizeof *piles; i++) {
        for (int count = piles[i].most / 100; count <= piles[i].most; count *= 10) {
            printf("%8s %8d", piles[i].name, count);
            launch(argv, btl, 2, piles[i].name, count);
        }
    }
    printf("\n%s: a rank's KiB and descriptors after init, and after 4 KiB to each peer\n", btl);
    puts("   ranks  private   shared   tables      fds  private   shared   tables      fds");
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        printf("%8d", jobs[i]);
        launch(argv, btl, jobs[i], "footprint", 0);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return run_rank(argv[1], (int)strtol(argv[2], NULL, 10));
    if (argc != 2) {
        fputs("usage: scale PATH-OF-ONWARD-RUN\n", stderr);
        return 2;
    }
    print_tables(argv, "sm");
    print_tables(argv, "tcp");
    return 0;
}
