/* The figures and the advice, for ranks whose events are made up, so that their times are exact. */
#include "../../../components/trace_stats/stats.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

enum { LONG = 1 << 20 };

static int64_t now;
static struct core_times core;

static void pass(int milliseconds)
{
    now += milliseconds * ONWARD_MILLISECOND;
}

static void tell(enum onward_trace_kind kind, const char *call)
{
    stats_record(&(struct onward_trace_event){kind, now, .call = call});
}

static void tell_of(enum onward_trace_kind kind, struct onward_trace_transfer *transfer)
{
    transfer->transport = "wire";
    stats_record(&(struct onward_trace_event){kind, now, .transfer = transfer});
    transfer->reached = kind;
}

static void begin_wait(const char *call)
{
    tell(ONWARD_TRACE_CALL_BEGIN, call);
    tell(ONWARD_TRACE_WAIT_BEGIN, call);
}

static void end_wait(const char *call)
{
    tell(ONWARD_TRACE_WAIT_END, call);
    tell(ONWARD_TRACE_CALL_END, call);
}

/* The caller frees it. */
static char *screen_of(int size, void (*program)(int rank))
{
    struct summary summary = {size, .ranks = calloc((size_t)size, sizeof *summary.ranks)};
    for (int rank = 0; rank < size; rank++) {
        size_t count;
        now = ONWARD_SECOND;
        core = (struct core_times){0};
        assert_ok(stats_begin(size, now));
        program(rank);
        tell(ONWARD_TRACE_CALL_BEGIN, "MPI_Finalize");
        struct row *rows = stats_end(core, &count);
        assert_true(rows && stats_add(&summary, rank, rows, count));
        free(rows);
    }
    char *text;
    size_t length;
    FILE *screen = open_memstream(&text, &length);
    stats_sort(&summary);
    stats_show(&summary, screen);
    fclose(screen);
    free(summary.totals);
    free(summary.ranks);
    return text;
}

static void receive_after(int milliseconds, int peer, const char *call)
{
    struct onward_trace_transfer receive = {.peer = peer, .length = 8, .capacity = 8};
    begin_wait(call);
    tell_of(ONWARD_TRACE_POST, &receive);
    pass(milliseconds);
    tell_of(ONWARD_TRACE_START, &receive);
    tell_of(ONWARD_TRACE_END, &receive);
    end_wait(call);
}

static void chain(int rank)
{
    pass(rank == 3 ? 1000 : 400);
    receive_after(rank == 3 ? 0 : 600, (rank + 1) % 4, "MPI_Recv");
}

static void a_delay_is_traced_to_its_origin(void **state)
{
    char *screen = screen_of(4, chain);
    (void)state;
    assert_string_equal(
        screen, "Onward: 4 ranks ran for 1.00 s, 45% of it in calls\n"
                "  call                               count share     mean    least     most rank\n"
                "  MPI_Recv                               4   45%   450 ms     0 ns   600 ms    0\n"
                "  MPI_Finalize                           4    0%     0 ns     0 ns     0 ns    0\n"
                "Lost to late peers: 450 ms (45%)\n"
                "  rank 3 was late by 600 ms\n"
                "Moved by all ranks: nothing\n"
                "Overlap: no transfer of 64 KiB or more had time to hide\n"
                "Advice: give less work to rank 3: others waited 60% of the run\n");
    free(screen);
}

static void crowded_chain(int rank)
{
    core.running = 400 * ONWARD_MILLISECOND;
    core.queued = rank == 3 ? 600 * ONWARD_MILLISECOND : 0;
    chain(rank);
}

static void crowded_and_uneven_chain(int rank)
{
    core.running = core.queued = (rank == 3 ? 500 : 200) * ONWARD_MILLISECOND;
    chain(rank);
}

static void lacking_a_core_is_told_from_having_more_work(void **state)
{
    char *screen = screen_of(4, crowded_chain);
    (void)state;
    assert_contains(screen,
                    "Advice: give rank 3 a core of its own: it waited for one 60% of the run\n");
    free(screen);
    screen = screen_of(4, crowded_and_uneven_chain);
    assert_contains(screen, "Advice: give less work to rank 3:");
    free(screen);
}

static void turns(int rank)
{
    static const char copy_of_name[] = "MPI_Recv";
    pass(500);
    receive_after(100, 1 - rank, "MPI_Recv");
    receive_after(400, 1 - rank, copy_of_name);
}

static void ranks_that_take_turns_get_no_advice(void **state)
{
    char *screen = screen_of(2, turns);
    (void)state;
    assert_contains(screen, " 4   50%   500 ms   500 ms   500 ms ");
    assert_contains(screen, "Lost to late peers: 500 ms (50%), and no rank stands out\n");
    assert_null(strstr(screen, "Advice"));
    free(screen);
}

static void slow_call(int rank)
{
    tell(ONWARD_TRACE_CALL_BEGIN, "MPI_File_sync");
    pass(rank * 500);
    tell(ONWARD_TRACE_CALL_END, "MPI_File_sync");
    receive_after(500 - rank * 500, 1 - rank, "MPI_Recv");
}

static void a_rank_that_is_late_within_calls_has_no_work_to_shed(void **state)
{
    char *screen = screen_of(2, slow_call);
    (void)state;
    assert_contains(screen, "rank 1 was late by 500 ms");
    assert_null(strstr(screen, "Advice"));
    free(screen);
}

static void collector(int rank)
{
    pass(rank ? 1000 : 0);
    for (int worker = 1; rank == 0 && worker < 4; worker++)
        receive_after(worker < 3 ? 500 : 0, worker, "MPI_Recv");
}

static void equal_workers_are_not_blamed_for_an_idle_collector(void **state)
{
    char *screen = screen_of(4, collector);
    (void)state;
    assert_null(strstr(screen, "Advice"));
    free(screen);
}

static void oddly_named(int rank)
{
    receive_after(1, rank, "a,\"b\"\n\033");
}

static void a_name_breaks_no_line_or_column(void **state)
{
    char *screen = screen_of(1, oddly_named);
    (void)state;
    assert_contains(screen, "\n  a??b??? ");
    free(screen);
}

static void poller(int rank)
{
    for (int64_t end = now + 200 * ONWARD_MILLISECOND; rank == 0 && now < end; now += 1000) {
        tell(ONWARD_TRACE_CALL_BEGIN, "MPI_Iprobe");
        now += 1000;
        tell(ONWARD_TRACE_CALL_END, "MPI_Iprobe");
    }
    pass(rank == 0 ? 0 : 200);
    receive_after(0, 1 - rank, "MPI_Recv");
}

static void polling_is_waiting(void **state)
{
    char *screen = screen_of(2, poller);
    (void)state;
    assert_contains(screen, "rank 1 was late by 200 ms");
    free(screen);
}

/* Each rank computes for 100 ms, and exchanges a long message, which takes 50. */
static struct {
    bool posts_first, sends_first, has_helper;
} style;

static void exchange(int rank)
{
    struct onward_trace_transfer receive = {.peer = 1 - rank, .length = LONG, .capacity = LONG};
    struct onward_trace_transfer send = {.peer = 1 - rank, .length = LONG, .outgoing = true};
    for (int computed = 0; computed < 2; computed++) {
        pass(computed * 100);
        if (style.posts_first != computed)
            tell_of(ONWARD_TRACE_POST, &receive);
        if (style.sends_first != computed)
            tell_of(ONWARD_TRACE_START, &send);
        if (style.has_helper)
            break;
    }
    style.has_helper ? tell(ONWARD_TRACE_VISIT_BEGIN, NULL) : begin_wait("MPI_Waitall");
    tell_of(ONWARD_TRACE_START, &receive);
    tell_of(ONWARD_TRACE_MATCH, &send);
    pass(50);
    tell_of(ONWARD_TRACE_END, &receive);
    tell_of(ONWARD_TRACE_END, &send);
    style.has_helper ? tell(ONWARD_TRACE_VISIT_END, NULL) : end_wait("MPI_Waitall");
    pass(style.has_helper ? 50 : 0);
}

static void check_exchange(const char *ending)
{
    char *screen = screen_of(2, exchange);
    assert_contains(screen, "  wire      2.00 MiB in 2 transfers\n");
    assert_string_equal(strstr(screen, "Overlap"), ending);
    free(screen);
}

#define OVERLAP(percent) \
    "Overlap: long transfers took 50.0 ms, of which " percent " was hidden behind computing\n"

static void a_helper_is_advised_only_where_both_sides_are_ready(void **state)
{
    (void)state;
    for (int both = 0; both < 3; both++) {
        style.posts_first = both & 1;
        style.sends_first = both & 2;
        check_exchange(OVERLAP("0%") "Advice: start long sends and receives before computing; use "
                                     "--mca progress async\n");
    }
    style.posts_first = style.sends_first = true;
    check_exchange(OVERLAP("0%") "Advice: try --mca progress async: transfers stood still while "
                                 "ranks computed\n");
    style.has_helper = true;
    check_exchange(OVERLAP("100%"));
}

static void busy(int rank)
{
    static const char *const calls[] = {"a", "b", "c", "d", "e", "f",
                                        "g", "h", "i", "j", "k", "MPI_Neighbor_alltoallw_init_c"};
    static const char *const transports[] = {"self", "sm", "tcp", "mx", "coll_sm", "sixth"};
    pass(rank % 50 ? 1 : 1201);
    for (size_t i = 0; i < COUNT(calls); i++)
        receive_after(rank % 50 ? 100 + (int)i / 11 : 0, rank / 50 * 50, calls[i]);
    for (size_t i = 0; i < COUNT(transports); i++)
        stats_record(&(struct onward_trace_event){
            ONWARD_TRACE_END, now,
            .transfer = &(struct onward_trace_transfer){
                .purpose = ONWARD_TRACE_ACCESS, .length = 1 << 30, .transport = transports[i]}});
}

static void a_large_job_fits_one_screen(void **state)
{
    char *screen = screen_of(500, busy);
    int lines = 0;
    (void)state;
    for (const char *line = screen; *line; line = strchr(line, '\n') + 1, lines++)
        assert_in_range(strcspn(line, "\n"), 1, 80);
    assert_in_range(lines, 20, 24);
    assert_contains(screen, "  7 more by up to 1.20 s\n");
    assert_contains(screen, "and 9 like it");
    free(screen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delay_is_traced_to_its_origin),
        cmocka_unit_test(lacking_a_core_is_told_from_having_more_work),
        cmocka_unit_test(ranks_that_take_turns_get_no_advice),
        cmocka_unit_test(a_rank_that_is_late_within_calls_has_no_work_to_shed),
        cmocka_unit_test(equal_workers_are_not_blamed_for_an_idle_collector),
        cmocka_unit_test(a_name_breaks_no_line_or_column),
        cmocka_unit_test(polling_is_waiting),
        cmocka_unit_test(a_helper_is_advised_only_where_both_sides_are_ready),
        cmocka_unit_test(a_large_job_fits_one_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
