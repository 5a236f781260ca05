/* Sessions, alone and beside the world model. */
#include "mpi/support.h"

#include <stdlib.h>
#include <string.h>

static MPI_Session open_session(const char *level, const char *provided)
{
    MPI_Session session;
    MPI_Info info;
    char value[32];
    int flag;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", level);
    assert_int_equal(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &(int){sizeof value}, value, &flag);
    assert_string_equal(value, provided);
    MPI_Info_free(&info);
    return session;
}

static MPI_Comm comm_of(MPI_Session session, const char *set)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void use_and_close(MPI_Session session)
{
    int sum;
    MPI_Comm all = comm_of(session, "mpi://WORLD"), self = comm_of(session, "mpi://SELF");
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, all);
    assert_int_equal(sum, 3);
    MPI_Comm_size(self, &sum);
    assert_int_equal(sum, 1);
    assert_mpi_error(MPI_Send(NULL, 0, MPI_INT, 1, 0, self), MPI_ERR_RANK, "no rank 1");
    MPI_Comm_free(&all);
    MPI_Comm_free(&self);
    assert_int_equal(MPI_Session_finalize(&session), MPI_SUCCESS);
    assert_ptr_equal(session, MPI_SESSION_NULL);
}

static void sessions_and_the_world_come_in_any_order(onward_group *unused)
{
    (void)unused;
    int flag;
    use_and_close(open_session("MPI_THREAD_SINGLE", "MPI_THREAD_SINGLE"));
    MPI_Session outer = open_session("MPI_THREAD_MULTIPLE", "MPI_THREAD_MULTIPLE");
    MPI_Initialized(&flag);
    assert_false(flag);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &flag);
    assert_int_equal(flag, MPI_THREAD_MULTIPLE);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    use_and_close(outer);
    use_and_close(open_session("MPI_THREAD_FUNNELED", "MPI_THREAD_FUNNELED"));
}

static void a_session_that_is_left_open_fails_the_job(onward_group *unused)
{
    (void)unused;
    open_session("MPI_THREAD_SINGLE", "MPI_THREAD_SINGLE");
}

MPI_TEST(a_session_names_its_sets_and_its_errors)
{
    MPI_Session session = open_session("MPI_THREAD_MULTIPLE", "MPI_THREAD_SERIALIZED"), other;
    MPI_Group group;
    MPI_Info info;
    char name[8];
    int count, length = sizeof name;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    assert_int_equal(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, name);
    assert_true(length == sizeof "mpi://WORLD" && strcmp(name, "mpi://W") == 0);
    MPI_Session_get_pset_info(session, "mpi://WORLD", &info);
    MPI_Info_get_string(info, "mpi_size", &(int){sizeof name}, name, &count);
    assert_string_equal(name, "3");
    assert_mpi_error(MPI_Group_from_session_pset(session, "mpi://MARS", &group), MPI_ERR_ARG,
                     "mpi://MARS");
    MPI_Info_set(info, "thread_level", "many");
    assert_mpi_error(MPI_Session_init(info, MPI_ERRORS_RETURN, &other), MPI_ERR_INFO_VALUE, "many");
    MPI_Info_free(&info);
    use_and_close(session);
}

MPI_TEST(groups_make_an_intercommunicator_with_the_sessions_buffer)
{
    MPI_Session session = open_session("MPI_THREAD_SINGLE", "MPI_THREAD_SINGLE");
    MPI_Group all, sides[2];
    MPI_Comm inter;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 1, (int[]){1}, &sides[0]);
    MPI_Group_difference(all, sides[0], &sides[1]);
    int side = rank != 1, number;
    assert_mpi_error(
        MPI_Comm_create_from_group(sides[!side], "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter),
        MPI_ERR_GROUP, "not in the group");
    MPI_Intercomm_create_from_groups(sides[side], side, sides[!side], !side, "sides", MPI_INFO_NULL,
                                     MPI_ERRORS_RETURN, &inter);
    MPI_Comm_remote_size(inter, &number);
    assert_int_equal(number, 2 - side);
    assert_mpi_error(MPI_Bsend(&rank, 1, MPI_INT, 0, 0, inter), MPI_ERR_BUFFER, "no buffer");
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    if (rank < 2) {
        assert_int_equal(MPI_Bsend(&rank, 1, MPI_INT, 0, 0, inter), MPI_SUCCESS);
        MPI_Recv(&number, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
        assert_int_equal(number, 1 - rank);
    }
    MPI_Comm_free(&inter);
    MPI_Group_free(&all);
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(sessions_and_the_world_come_in_any_order), .ranks = 3},
        {MPI_SCENARIO(a_session_that_is_left_open_fails_the_job), .ranks = 2, .status = 1},
        {MPI_SCENARIO(a_session_names_its_sets_and_its_errors), .ranks = 3},
        {MPI_SCENARIO(groups_make_an_intercommunicator_with_the_sessions_buffer), .ranks = 3},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("progress=default", "progress=async"));
}
