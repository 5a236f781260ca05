#include "support/support.h"

#include <sys/resource.h>
#include <sys/stat.h>

static nlink_t threads(void)
{
    struct stat tasks;
    assert_int_equal(stat("/proc/self/task", &tasks), 0);
    return tasks.st_nlink - 2;
}

static void it_is_the_default_and_starts_no_thread(onward_group *world)
{
    nlink_t before = threads();
    assert_ok(onward_init(ONWARD_INIT_THREADS, &world));
    assert_ok(onward_barrier(world));
    assert_int_equal(threads(), before);
    assert_int_equal(onward_async_count(), 0);
    assert_int_equal(onward_async_resume(onward_group_context(world)), ONWARD_ERR_UNSUPPORTED);
    assert_ok(onward_finalize());
}

/* A tick that went on would wake it 30 times, and spinning would show no sleep at all. */
static void a_long_wait_is_one_sleep(onward_group *world)
{
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    assert_int_equal(
        onward_probe(world, ONWARD_ANY_SOURCE, 0, 300 * ONWARD_MILLISECOND, NULL, NULL),
        ONWARD_ERR_TIMEOUT);
    getrusage(RUSAGE_THREAD, &after);
    assert_in_range(after.ru_nvcsw - before.ru_nvcsw, 1, 8);
}

static void joins(onward_group *world)
{
    assert_ok(onward_barrier(world));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(it_is_the_default_and_starts_no_thread), .ranks = 2, .own_init = true},
        {SCENARIO(a_long_wait_is_one_sleep), .ranks = 2},
        {SCENARIO(joins), .ranks = 2, .mca = "progress_base_verbose=1",
         .says = "default drives a context with no lock"},
        {SCENARIO(joins), .ranks = 2, .flags = ONWARD_INIT_THREADS,
         .mca = "progress_base_verbose=1", .says = "with a lock"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
