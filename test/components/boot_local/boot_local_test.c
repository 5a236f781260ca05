/* The component's own operations, under the real launcher and with no runtime above them. */
#include "support/support.h"

#include <onward/component.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static onward_framework *framework;
static const struct onward_boot *boot;
static struct onward_boot_setup setup;
static struct onward_cpus allowed;
static struct onward_blob all[8];
static int rank, size, lost_rank = -1;

static void lost(int peer, const char *why)
{
    assert_contains(why, "signal 9");
    assert_int_equal(lost_rank, -1);
    lost_rank = peer;
}

static int join(void)
{
    assert_ok(onward_param_set("boot", "local"));
    assert_ok(onward_framework_open(&onward_boot_framework, &framework));
    boot = onward_framework_candidate(framework, 0)->component->ops;
    assert_ok(onward_cpus_get(&allowed));
    return boot->join(&rank, &size, &allowed);
}

static void start(bool survive)
{
    assert_ok(join());
    setup = (struct onward_boot_setup){.survive = survive, .lost = lost};
    assert_ok(onward_context_create(ONWARD_THREAD_SINGLE, &setup.context));
    assert_ok(boot->attach(&setup));
}

static void finish(void)
{
    boot->leave(true);
    onward_context_destroy(setup.context);
    onward_framework_close(framework);
}

static int fence(void)
{
    return boot->exchange((struct onward_blob){0}, all);
}

static void exchanges(onward_group *unused)
{
    (void)unused;
    static const size_t lengths[] = {0, 1, 4099, 1 << 20, 77};
    static char mine[(1 << 20) + 1];
    start(false);
    for (size_t round = 0; round < COUNT(lengths); round++) {
        size_t length = lengths[(round + (size_t)rank) % COUNT(lengths)];
        paint(mine, length, round + (size_t)rank);
        assert_ok(boot->exchange((struct onward_blob){mine, length}, all));
        memset(mine, 0, length);
        for (size_t peer = 0; peer < (size_t)size; peer++) {
            assert_int_equal(all[peer].length, lengths[(round + peer) % COUNT(lengths)]);
            assert_painted(all[peer].data, all[peer].length, round + peer);
        }
    }
    assert_int_equal(boot->exchange((struct onward_blob){mine, sizeof mine}, all),
                     ONWARD_ERR_ARGUMENT);
    finish();
}

static void without_a_launcher(onward_group *unused)
{
    unsetenv("ONWARD_LAUNCHER");
    exchanges(unused);
    assert_int_equal(rank, 0);
    assert_int_equal(size, 1);
}

static void join_gives_the_launchers_cpus(onward_group *unused)
{
    (void)unused;
    struct onward_cpus launchers;
    start(false);
    assert_int_equal(sched_getaffinity(getppid(), sizeof launchers, (cpu_set_t *)&launchers), 0);
    assert_memory_equal(&allowed, &launchers, sizeof allowed);
    finish();
}

static int fail_once(onward_callback *self, void *argument)
{
    (void)argument;
    onward_callback_remove(self);
    return onward_fail(ONWARD_ERR_STATE, "a callback failed");
}

static void an_interrupted_exchange_keeps_the_order(onward_group *unused)
{
    (void)unused;
    start(false);
    assert_ok(onward_callback_add(setup.context, &(struct onward_callback_spec){.poll = fail_once},
                                  NULL));
    assert_int_equal(boot->exchange((struct onward_blob){"old", 4}, all), ONWARD_ERR_STATE);
    assert_ok(boot->exchange((struct onward_blob){"new", 4}, all));
    assert_string_equal(all[1 - rank].data, "new");
    finish();
}

static void survivors_are_told(onward_group *unused)
{
    (void)unused;
    start(true);
    assert_ok(fence());
    if (rank == 1)
        raise(SIGKILL);
    for (int round = 0; round < 2; round++)
        assert_int_equal(fence(), ONWARD_ERR_PEER_LOST);
    assert_int_equal(lost_rank, 1);
    finish();
    if (rank == 2) {
        pause_for(200 * ONWARD_MILLISECOND);
        fputs("went on\n", stderr);
    }
}

static void one_rank_that_did_not_ask_ends_the_job(onward_group *unused)
{
    (void)unused;
    const char *own = getenv("ONWARD_RANK");
    start(own && *own != '2');
    assert_ok(fence());
    if (rank == 1)
        raise(SIGKILL);
    pause();
}

static void assert_refused(const char *variable, const char *value, const char *advice)
{
    setenv(variable, value, 1);
    assert_true(join() < 0);
    assert_contains(onward_last_error(), advice);
    onward_framework_close(framework);
    unsetenv(variable);
}

static void foreign_launchers_are_refused(onward_group *unused)
{
    assert_refused("ONWARD_RANK", "5", "did not admit");
    assert_refused("ONWARD_LAUNCHER", "junk", "unset the variable");
    assert_refused("PMI_SIZE", "4", "use onward-run");
    assert_refused("PMI_ID", "1", "cannot find each other");
    assert_refused("SLURM_STEP_NUM_TASKS", "2", "srun --mpi=pmix");
    setenv("PMIX_NAMESPACE", "job", 1);
    assert_refused("OMPI_COMM_WORLD_SIZE", "2", "libpmix-dev");
    setenv("PMI_SIZE", "1", 1);
    setenv("SLURM_NTASKS", "8", 1); /* a batch script, which is one process */
    exchanges(unused);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(exchanges), .ranks = 1, .own_init = true},
        {SCENARIO(exchanges), .ranks = 5, .own_init = true},
        {SCENARIO(without_a_launcher), .ranks = 2, .own_init = true},
        {SCENARIO(join_gives_the_launchers_cpus), .ranks = 2, .own_init = true},
        {SCENARIO(an_interrupted_exchange_keeps_the_order), .ranks = 2, .own_init = true},
        {SCENARIO(survivors_are_told), .ranks = 3, .own_init = true, .status = 137,
         .says = "went on"},
        {SCENARIO(one_rank_that_did_not_ask_ends_the_job), .ranks = 3, .own_init = true,
         .status = 137},
        {SCENARIO(foreign_launchers_are_refused), .ranks = 1, .own_init = true},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
