/* MPI_T, and through it the framework's counters. */
#include "mpi/support.h"

#include <onward/inspect.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define assert_done(call) assert_int_equal(call, MPI_SUCCESS)

static void start_tool(void)
{
    int provided;
    assert_done(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    assert_int_equal(provided, MPI_THREAD_MULTIPLE);
}

static MPI_T_cvar_handle cvar(const char *name, MPI_Datatype expected)
{
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    assert_done(MPI_T_cvar_get_index(name, &index));
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    assert_ptr_equal(type, expected);
    assert_done(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    assert_int_equal(count, type == MPI_CHAR ? 4096 : 1);
    return handle;
}

static MPI_T_pvar_handle pvar(MPI_T_pvar_session session, const char *name, int class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    assert_done(MPI_T_pvar_get_index(name, class, &index));
    assert_done(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value;
    assert_done(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void writes_before_init_take_effect(onward_group *unused)
{
    (void)unused;
    start_tool();
    MPI_T_cvar_handle budget = cvar("message_base_budget", MPI_COUNT),
                      spin = cvar("progress_base_spin", MPI_COUNT),
                      period = cvar("progress_base_low_period", MPI_INT),
                      mode = cvar("progress_async_mode", MPI_INT),
                      strategy = cvar("progress", MPI_CHAR);
    MPI_Count count;
    int number;
    char text[4096];
    assert_done(MPI_T_cvar_read(spin, &count));
    assert_int_equal(count, 7000);
    assert_done(MPI_T_cvar_write(spin, &(MPI_Count){1}));
    assert_done(MPI_T_cvar_write(budget, &(MPI_Count){3 << 20}));
    assert_done(MPI_T_cvar_write(strategy, "async"));
    assert_done(MPI_T_cvar_write(mode, &(int){1}));
    assert_int_equal(MPI_T_cvar_write(mode, &(int){2}), MPI_T_ERR_INVALID);
    assert_int_equal(MPI_T_cvar_write(mode, &(int){-1}), MPI_T_ERR_INVALID);
    assert_int_equal(MPI_T_cvar_write(period, &(int){0}), MPI_T_ERR_INVALID);
    assert_int_equal(MPI_T_cvar_write(cvar("launch_base_redirect", MPI_INT), &(int){0}),
                     MPI_T_ERR_CVAR_SET_NEVER);

    MPI_Init(NULL, NULL);
    MPI_T_pvar_session session;
    assert_done(MPI_T_pvar_session_create(&session));
    assert_int_equal(value_of(session, pvar(session, "message_budget", MPI_T_PVAR_CLASS_SIZE)),
                     3 << 20);
    assert_int_equal(onward_async_count(), 1);
    assert_int_equal(MPI_T_cvar_write(period, &(int){4}), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_Finalize();

    assert_int_equal(MPI_T_cvar_write(period, &(int){4}), MPI_T_ERR_CVAR_SET_NEVER);
    assert_true(!MPI_T_cvar_read(period, &number) && number == 8);
    assert_true(!MPI_T_cvar_read(mode, &number) && number == 1);
    assert_true(!MPI_T_cvar_read(spin, &count) && count == 1);
    assert_done(MPI_T_cvar_read(strategy, text));
    assert_string_equal(text, "async");
    assert_done(MPI_T_finalize());
}

static struct entry {
    char name[128], category[128];
} entries[512];

static void note_param(const struct onward_param_info *param, void *count)
{
    assert_true(*(size_t *)count < COUNT(entries));
    struct entry *entry = &entries[(*(size_t *)count)++];
    bool own = strcmp(param->component, "base") == 0;
    snprintf(entry->name, sizeof entry->name, "%s", param->name);
    snprintf(entry->category, sizeof entry->category, "%s%s%s", param->framework, own ? "" : "_",
             own ? "" : param->component);
}

static void check_listed(const struct entry *entry)
{
    int index, category, members[64], found = 0, length;
    assert_done(MPI_T_cvar_get_index(entry->name, &index));
    assert_done(MPI_T_category_get_index(entry->category, &category));
    assert_done(MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, &length, NULL, NULL));
    assert_done(MPI_T_category_get_cvars(category, COUNT(members), members));
    for (int i = 0; i < length; i++)
        found += members[i] == index;
    assert_int_equal(found, 1);
}

static void the_lists_are_the_tables(onward_group *unused)
{
    size_t params = 0;
    int count = 0, listed, index, length, value, total = 0;
    char name[8];
    MPI_T_enum choices;
    (void)unused;
    start_tool();
    assert_ok(onward_inspect(onward_builtin_frameworks,
                             &(struct onward_inspector){.param = note_param, .argument = &params}));
    assert_true(!MPI_T_cvar_get_num(&listed) && listed == (int)params);
    for (size_t i = 0; i < params; i++)
        check_listed(&entries[i]);

    assert_done(MPI_T_category_get_num(&listed));
    for (int category = 0; category < listed; category++, total += count)
        MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, NULL, &count, NULL);
    assert_true(!MPI_T_pvar_get_num(&listed) && listed == total && total > 0);
    MPI_T_category_get_index("progress", &index);
    assert_done(MPI_T_category_get_categories(index, 1, &value));
    assert_true(!MPI_T_category_get_index("progress_async", &index) && index == value);

    MPI_T_cvar_get_index("progress_async_mode", &index);
    MPI_T_cvar_get_info(index, NULL, &length, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    assert_int_equal(length, sizeof "progress_async_mode");
    length = sizeof name;
    assert_true(!MPI_T_enum_get_info(choices, &count, name, &length) && count == 2);
    assert_string_equal(name, "progres");
    assert_true(!MPI_T_enum_get_item(choices, 1, &value, name, &length) && value == 1);
    assert_string_equal(name, "locked");
    assert_int_equal(MPI_T_enum_get_item(choices, 2, NULL, NULL, NULL), MPI_T_ERR_INVALID_INDEX);

    MPI_T_category_changed(&value);
    assert_done(MPI_T_cvar_write(cvar("mca_base_component_path", MPI_CHAR),
                                 build_path("test/tools/check/.libs")));
    assert_true(!MPI_T_category_changed(&count) && count > value);
    assert_done(MPI_T_category_get_index("btl_broken", &index));
    assert_done(MPI_T_finalize());
}

static void mistakes_are_returned(onward_group *unused)
{
    int number;
    char text[MPI_MAX_ERROR_STRING];
    MPI_T_pvar_session session, other;
    (void)unused;
    assert_int_equal(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    start_tool();
    start_tool();
    assert_done(MPI_T_finalize());
    assert_int_equal(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
    assert_int_equal(MPI_T_cvar_get_index("btl_s", &number), MPI_T_ERR_INVALID_NAME);
    assert_int_equal(MPI_T_category_get_index("btl_s", &number), MPI_T_ERR_INVALID_NAME);
    assert_int_equal(MPI_T_pvar_get_index("progress_passes", MPI_T_PVAR_CLASS_LEVEL, &number),
                     MPI_T_ERR_INVALID_NAME);
    assert_int_equal(MPI_T_category_get_cvars(-1, 1, &number), MPI_T_ERR_INVALID_INDEX);

    MPI_T_cvar_handle control = cvar("btl", MPI_CHAR), stale = control;
    assert_true(!MPI_T_cvar_handle_free(&control) && control == MPI_T_CVAR_HANDLE_NULL);
    assert_int_equal(MPI_T_cvar_read(stale, text), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_session_create(&other);
    MPI_T_pvar_handle level = pvar(session, "message_unexpected", MPI_T_PVAR_CLASS_LEVEL);
    assert_int_equal(MPI_T_pvar_read(other, level, text), MPI_T_ERR_INVALID_HANDLE);
    assert_int_equal(MPI_T_pvar_stop(session, level), MPI_T_ERR_PVAR_NO_STARTSTOP);
    assert_int_equal(MPI_T_pvar_readreset(session, level, text), MPI_T_ERR_PVAR_NO_WRITE);
    assert_done(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
    assert_done(MPI_T_pvar_handle_free(session, &level));
    assert_done(MPI_T_pvar_session_free(&other));
    assert_int_equal(MPI_T_pvar_session_free(&other), MPI_T_ERR_INVALID_SESSION);

    assert_true(!MPI_T_event_get_num(&number) && number == 0);
    assert_true(!MPI_T_source_get_num(&number) && number == 0);
    assert_int_equal(MPI_T_source_get_timestamp(0, &(MPI_Count){0}), MPI_T_ERR_INVALID_INDEX);
    assert_done(MPI_T_finalize());
    assert_int_equal(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    assert_done(MPI_Error_string(MPI_T_ERR_CVAR_SET_NEVER, text, &number));
    assert_contains(text, "before MPI_Init");
}

static void post_receives(int count)
{
    for (MPI_Request request; count-- > 0;) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

MPI_TEST(a_handle_counts_while_it_is_started)
{
    MPI_T_pvar_session session;
    unsigned long long value;
    start_tool();
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle posted = pvar(session, "message_posted", MPI_T_PVAR_CLASS_COUNTER),
                      kept = pvar(session, "message_unexpected", MPI_T_PVAR_CLASS_LEVEL);
    post_receives(1);
    assert_done(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    post_receives(2);
    assert_done(MPI_T_pvar_stop(session, posted));
    post_receives(4);
    assert_done(MPI_T_pvar_start(session, posted));
    post_receives(8);
    assert_true(!MPI_T_pvar_readreset(session, posted, &value) && value == 10);
    assert_int_equal(value_of(session, posted), 0);
    assert_done(MPI_T_pvar_write(session, posted, &(unsigned long long){100}));
    post_receives(1);
    assert_int_equal(value_of(session, posted), 101);

    for (int tag = 0; tag < 3; tag++)
        MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
    for (int tag = 2; tag >= 0; tag--) {
        MPI_Recv(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        assert_int_equal(value_of(session, kept), tag);
    }
    assert_done(MPI_T_finalize());
}

static atomic_bool sampled_enough;
static _Atomic double slept;

static void *sample(void *unused)
{
    MPI_T_pvar_session session;
    double seconds;
    start_tool();
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle time = pvar(session, "progress_sleep_time", MPI_T_PVAR_CLASS_TIMER);
    MPI_T_pvar_write(session, time, &(double){0});
    MPI_T_pvar_start(session, time);
    for (bool last = false; !last; pause_for(20 * ONWARD_MICROSECOND)) {
        last = sampled_enough;
        assert_done(MPI_T_pvar_read(session, time, &seconds));
        assert_true(seconds >= slept);
        slept = seconds;
    }
    assert_done(MPI_T_finalize());
    return unused;
}

/* The context has no lock, and comes and goes under the sampler. */
static void a_thread_samples_from_start_to_end(onward_group *unused)
{
    pthread_t sampler;
    int rank, all_slept = false;
    (void)unused;
    pthread_create(&sampler, NULL, sample, NULL);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    for (int round = 0; !all_slept; round++) {
        pause_for(round % 2 == rank ? 5 * ONWARD_MILLISECOND : 0);
        MPI_Allreduce(&(int){slept > 0}, &all_slept, 1, MPI_INT, MPI_LAND, WORLD);
    }
    MPI_Finalize();
    sampled_enough = true;
    pthread_join(sampler, NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(writes_before_init_take_effect), .ranks = 1, .mca = "progress_base_spin=7us"},
        {MPI_SCENARIO(the_lists_are_the_tables), .ranks = 1},
        {MPI_SCENARIO(mistakes_are_returned), .ranks = 1},
        {MPI_SCENARIO(a_handle_counts_while_it_is_started), .ranks = 1},
        {MPI_SCENARIO(a_thread_samples_from_start_to_end), .ranks = 2},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
