/* onward-run --stats on real jobs, whose ranks are this program. They compute by sleeping, which
 * takes as long on a loaded machine. */
#include "mpi/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONG = 8 << 20, LATE_RANK = 2 };

static void step(const char *program, int rank, int turn)
{
    static char data[LONG];
    static MPI_Win window;
    MPI_Request request;
    if (strcmp(program, "overlap") == 0 && rank == turn % 2) {
        MPI_Send(data, LONG, MPI_BYTE, 1 - rank, 0, WORLD);
        pause_for(100 * ONWARD_MILLISECOND);
    } else if (strcmp(program, "overlap") == 0) {
        MPI_Irecv(data, LONG, MPI_BYTE, 1 - rank, 0, WORLD, &request);
        pause_for(100 * ONWARD_MILLISECOND);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (strcmp(program, "healthy") == 0) {
        pause_for(250 * ONWARD_MILLISECOND);
        MPI_Sendrecv_replace(data, 1000, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD,
                             MPI_STATUS_IGNORE);
    } else if (strcmp(program, "brief") != 0) {
        if (turn == 0 && strcmp(program, "fence") == 0)
            MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &(void *){NULL}, &window);
        pause_for(rank == LATE_RANK ? 60 * ONWARD_MILLISECOND : 0);
        if (window)
            MPI_Win_fence(0, window);
    }
    MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_INT, MPI_MAX, WORLD);
}

static int be_a_rank(const char *program)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    for (int turn = 0; turn < 4; turn++)
        step(program, rank, turn);
    return MPI_Finalize();
}

/* The caller frees the screen. */
static char *screen_of(const char *const *words)
{
    struct outcome outcome = run_command(words);
    if (outcome.status != 0)
        fail_msg("%s", outcome.err);
    assert_string_equal(outcome.out, "");
    free(outcome.out);
    return outcome.err;
}

#define LAUNCH(...) WORDS(build_path("tools/onward-run"), __VA_ARGS__)
#define RANKS(program) own_path(), "as-rank", program

static void check_late_rank(const char *program, const char *name, const char *value)
{
    char *screen = screen_of(LAUNCH("--stats", "-n", "4", "--mca", name, value, RANKS(program)));
    assert_contains(screen, ")\n  rank 2 was late by ");
    assert_contains(screen, "\nAdvice: give less work to rank 2:");
    free(screen);
}

static void a_late_rank_is_named(void **state)
{
    (void)state;
    check_late_rank("late", "btl", "tcp");
    check_late_rank("late", "coll_sm_set_up_after", "0");
    check_late_rank("fence", "progress", "async");
}

static void a_lack_of_overlap_is_named_until_it_is_cured(void **state)
{
    (void)state;
    char *screen = screen_of(LAUNCH("--stats", "-n", "2", RANKS("overlap")));
    assert_contains(screen, "  sm        32.0 MiB in ");
    assert_contains(screen, "\nAdvice: try --mca progress async");
    free(screen);
    screen =
        screen_of(LAUNCH("--stats", "-n", "2", "--mca", "progress", "async", RANKS("overlap")));
    assert_contains(screen, "was hidden behind computing");
    assert_null(strstr(screen, "of which 0%"));
    assert_null(strstr(screen, "progress async"));
    free(screen);
}

static void a_healthy_program_gets_no_advice(void **state)
{
    (void)state;
    char *screen = screen_of(LAUNCH("--stats", "-n", "2", RANKS("healthy")));
    assert_contains(screen, "Onward: 2 ranks ran for ");
    assert_contains(screen, "  MPI_Sendrecv_replace                   8 ");
    assert_null(strstr(screen, "Advice"));
    free(screen);
}

static void the_csv_has_every_rank_and_stays_in_the_launchers_folder(void **state)
{
    char folder[] = "/tmp/onward-stats-XXXXXX";
    (void)state;
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    for (int run = 0; run < 2; run++)
        free(screen_of(LAUNCH("--stats-csv", "a b.csv", "--wdir", "/", "-n", "3", RANKS("brief"))));
    struct outcome csv = run_command(WORDS("cat", "a b.csv"));
    assert_ptr_equal(strstr(csv.out, "rank,kind,name,nanoseconds,count,bytes\n0,time,elapsed,"),
                     csv.out);
    assert_null(strstr(csv.out, "\nrank,"));
    assert_contains(csv.out, "\n1,time,queued,");
    assert_contains(csv.out, "\n1,transport,sm,0,");
    const char *row = strstr(csv.out, "\n2,call,MPI_Allreduce,");
    assert_non_null(row);
    assert_memory_equal(strchr(row + 1, '\n') - 4, ",4,0", 4);
    outcome_free(&csv);
    assert_true(unlink("a b.csv") == 0 && chdir("/") == 0 && rmdir(folder) == 0);
}

static void a_bad_csv_path_fails_at_the_start(void **state)
{
    struct outcome outcome =
        run_command(LAUNCH("--stats-csv", "/no/such/folder/x", "-n", "2", RANKS("brief")));
    (void)state;
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "MPI_Init: trace_stats: cannot write /no/such/folder/x");
    outcome_free(&outcome);
}

static void the_option_joins_other_tracers(void **state)
{
    (void)state;
    struct outcome outcome = run_command(
        LAUNCH("--stats", "--mca", "trace", "mine", "-n", "1", "printenv", "ONWARD_CLI_trace"));
    assert_string_equal(outcome.out, "stats,mine\n");
    outcome_free(&outcome);

    char file[] = "/tmp/onward-stats-XXXXXX";
    int fd = mkstemp(file);
    assert_true(fd >= 0 && dprintf(fd, "trace = mine\n") > 0 && close(fd) == 0);
    outcome =
        run_command(LAUNCH("--stats", "--tune", file, "-n", "1", "printenv", "ONWARD_CLI_trace"));
    unlink(file);
    assert_string_equal(outcome.out, "stats,mine\n");
    outcome_free(&outcome);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_rank_is_named),
        cmocka_unit_test(a_lack_of_overlap_is_named_until_it_is_cured),
        cmocka_unit_test(a_healthy_program_gets_no_advice),
        cmocka_unit_test(the_csv_has_every_rank_and_stays_in_the_launchers_folder),
        cmocka_unit_test(a_bad_csv_path_fails_at_the_start),
        cmocka_unit_test(the_option_joins_other_tracers),
    };
    return argc == 3 ? be_a_rank(argv[2]) : cmocka_run_group_tests(tests, NULL, NULL);
}
