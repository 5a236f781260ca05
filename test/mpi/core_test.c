/* Start and end, errors and their handlers, attributes, info objects and queries. */
#include "mpi/support.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

MPI_TEST(bad_rank_is_fatal)
{
    MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
}

MPI_TEST(abort_with_zero_is_no_success)
{
    if (rank == 1)
        MPI_Abort(WORLD, 0);
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

MPI_TEST(failed_start_says_why)
{
    fail();
}

static void call_before_init(onward_group *unused)
{
    (void)unused;
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
}

static void call_after_finalize(onward_group *unused)
{
    MPI_Request request;
    (void)unused;
    MPI_Init(NULL, NULL);
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Finalize();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void assert_phase(int initialized, int finalized)
{
    int flag;
    MPI_Initialized(&flag);
    assert_int_equal(flag, initialized);
    MPI_Finalized(&flag);
    assert_int_equal(flag, finalized);
}

static char deleted[16];

static int note_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    int rank;
    (void)key, (void)state;
    assert_phase(1, 0);
    assert_int_equal(MPI_Comm_rank(comm, &rank), MPI_SUCCESS);
    deleted[strlen(deleted)] = *(char *)value;
    return MPI_SUCCESS;
}

static void finalize_deletes_attributes_of_self_first(onward_group *unused)
{
    int keys[2], flag;
    (void)unused;
    assert_phase(0, 0);
    MPI_Init(NULL, NULL);
    MPI_Is_thread_main(&flag);
    assert_true(flag);
    for (int i = 0; i < 2; i++)
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &keys[i], NULL);
    MPI_Comm_set_attr(WORLD, keys[0], (void *)"w");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[0], (void *)"a");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[1], (void *)"b");
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[0], (void *)"c");
    MPI_Comm_free_keyval(&keys[0]);
    MPI_Comm_free_keyval(&keys[1]);
    MPI_Finalize();
    assert_phase(1, 1);
    assert_string_equal(deleted, "acbw");
}

static int copy_next(MPI_Datatype type, int key, void *state, void *in, void *out, int *flag)
{
    (void)type, (void)key;
    *(char **)out = (char *)in + 1;
    *flag = true;
    return *(int *)state;
}

MPI_TEST(attributes_follow_their_callbacks)
{
    int verdict = MPI_SUCCESS, next, same, never, flag, *bound;
    char text[] = "xy", *value;
    MPI_Datatype type, copy;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_create_keyval(copy_next, MPI_TYPE_NULL_DELETE_FN, &next, &verdict);
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &same, NULL);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &never, NULL);
    MPI_Type_set_attr(type, same, text);
    MPI_Type_set_attr(type, next, text);
    MPI_Type_set_attr(type, never, text);
    MPI_Type_dup(type, &copy);
    MPI_Type_get_attr(copy, next, &value, &flag);
    assert_true(flag && value == text + 1);
    MPI_Type_get_attr(copy, same, &value, &flag);
    assert_true(flag && value == text);
    MPI_Type_get_attr(copy, never, &value, &flag);
    assert_false(flag);
    MPI_Type_delete_attr(copy, same);
    MPI_Type_get_attr(copy, same, &value, &flag);
    assert_false(flag);
    MPI_Type_free(&copy);
    verdict = MPI_ERR_IO;
    assert_mpi_error(MPI_Type_dup(type, &copy), MPI_ERR_IO, "copy callback");
    assert_ptr_equal(copy, MPI_DATATYPE_NULL);
    MPI_Type_free(&type);

    assert_mpi_error(MPI_Comm_set_attr(WORLD, same, text), MPI_ERR_KEYVAL, "communicator");
    assert_mpi_error(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, text), MPI_ERR_KEYVAL, "not a key");
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
    assert_true(flag && *bound == INT_MAX);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *calls)
{
    (void)comm, (void)value;
    ++*(int *)calls;
    return MPI_Comm_free_keyval(&key);
}

MPI_TEST(a_key_may_be_freed_by_each_of_its_attributes)
{
    int key, calls = 0;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_key, &key, &calls);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&(int){key});
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    assert_int_equal(calls, 2);
}

static void environment_info_is_the_same_at_any_time(onward_group *unused)
{
    int counts[2];
    (void)unused;
    for (int i = 0; i < 2; i++) {
        MPI_Info info;
        if (i == 1)
            MPI_Init(NULL, NULL);
        MPI_Info_create_env(0, NULL, &info);
        MPI_Info_get_nkeys(info, &counts[i]);
        MPI_Info_free(&info);
    }
    assert_true(counts[0] > 0 && counts[0] == counts[1]);
    MPI_Finalize();
}

static MPI_Comm told_comm;
static int told_code;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    told_comm = *comm;
    told_code = *code;
}

MPI_TEST(errors_reach_the_right_handler)
{
    MPI_Errhandler handler;
    int unused;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    assert_int_equal(MPI_Type_size(MPI_DATATYPE_NULL, &unused), MPI_ERR_TYPE);
    assert_true(told_comm == WORLD && told_code == MPI_ERR_TYPE);

    MPI_Comm_get_errhandler(WORLD, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    assert_int_equal(MPI_Comm_rank(MPI_COMM_NULL, &unused), MPI_ERR_COMM);
    assert_true(told_comm == MPI_COMM_SELF && told_code == MPI_ERR_COMM);
    assert_int_equal(MPI_Comm_call_errhandler(WORLD, MPI_ERR_IO), MPI_SUCCESS);
    assert_true(told_comm == WORLD && told_code == MPI_ERR_IO);
}

MPI_TEST(programs_add_error_codes)
{
    int class, code, flag, *last;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "100%s wrong");
    assert_mpi_error(code, class, "100%s wrong");
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag);
    assert_true(class > MPI_ERR_LASTCODE && *last >= code);
    assert_mpi_error(MPI_Remove_error_class(class), MPI_ERR_ARG, "remove that first");
    assert_int_equal(MPI_Remove_error_string(code), MPI_SUCCESS);
    assert_int_equal(MPI_Remove_error_code(code), MPI_SUCCESS);
    assert_int_equal(MPI_Remove_error_class(class), MPI_SUCCESS);
    assert_mpi_error(MPI_Add_error_code(class, &code), MPI_ERR_ARG, "not an error code");
}

MPI_TEST(info_keeps_keys_in_order)
{
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_KEY];
    int count, flag, length = 4;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    MPI_Info_set(info, "a", "1");
    MPI_Info_set(info, "b", "2");
    MPI_Info_set(info, "c", "");
    MPI_Info_set(info, "b", "longer");
    MPI_Info_delete(info, "a");
    assert_mpi_error(MPI_Info_delete(info, "a"), MPI_ERR_INFO_NOKEY, "\"a\"");
    assert_mpi_error(MPI_Info_set(info, "", "x"), MPI_ERR_INFO_KEY, "characters");
    MPI_Info_dup(info, &copy);
    MPI_Info_free(&info);
    MPI_Info_get_nkeys(copy, &count);
    assert_int_equal(count, 2);
    MPI_Info_get_nthkey(copy, 1, text);
    assert_string_equal(text, "c");
    MPI_Info_get_string(copy, "b", &length, text, &flag);
    assert_true(flag && length == 7);
    assert_string_equal(text, "lon");
    MPI_Info_get(copy, "b", 4, text, &flag);
    assert_string_equal(text, "long");
    MPI_Info_get_valuelen(copy, "a", &length, &flag);
    assert_false(flag);
    MPI_Info_free(&copy);
    MPI_Info_get(MPI_INFO_ENV, "maxprocs", 4, text, &flag);
    assert_string_equal(text, "2");
}

MPI_TEST(queries_and_conversions)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length;
    MPI_Abi_get_version(&major, &minor);
    assert_true(major == 1 && minor == 0);
    MPI_Get_library_version(text, &length);
    assert_contains(text, onward_version());
    double before = MPI_Wtime();
    pause_for(2 * ONWARD_MILLISECOND);
    assert_true(MPI_Wtime() - before >= 0.0019 && MPI_Wtick() > 0);

    MPI_Info info, other;
    void *memory;
    MPI_Info_create(&info);
    MPI_Info_create(&other);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(10, info, &memory);
    assert_int_equal((uintptr_t)memory % 65536, 0);
    MPI_Free_mem(memory);

    assert_int_equal(MPI_Comm_toint(WORLD), 257);
    assert_ptr_equal(MPI_Type_fromint(MPI_Type_toint(MPI_INT)), MPI_INT);
    int number = MPI_Info_toint(info);
    assert_int_not_equal(MPI_Info_toint(other), number);
    assert_int_equal(MPI_Info_toint(info), number);
    assert_ptr_equal(MPI_Info_fromint(number), info);
    MPI_Info_free(&info);
    MPI_Info_free(&other);
}

MPI_TEST(many_handles_keep_their_numbers)
{
    enum { MANY = 5000 };
    static MPI_Info infos[MANY];
    static MPI_Fint numbers[MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Info_create(&infos[i]);
        numbers[i] = MPI_Info_c2f(infos[i]);
    }
    for (int i = 0; i < MANY; i++) {
        assert_int_equal(MPI_Info_toint(infos[i]), numbers[i]);
        assert_ptr_equal(MPI_Info_f2c(numbers[i]), infos[i]);
        MPI_Info_free(&infos[i]);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_Barrier(MPI_Comm_f2c(-7)), MPI_ERR_COMM, "communicator");
    assert_mpi_error(MPI_Barrier(MPI_Comm_f2c(1 << 30)), MPI_ERR_COMM, "communicator");
}

MPI_TEST(a_fortran_binding_must_agree)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int64_t yes = -1, no = -1;
    int is_set = 0;
    assert_mpi_error(MPI_Abi_set_fortran_booleans(8, &yes, &no), MPI_ERR_ABI, ".TRUE. is 1");
    assert_mpi_error(MPI_Abi_get_fortran_booleans(3, &yes, &no, &is_set), MPI_ERR_ARG, "not 3");
    MPI_Abi_get_fortran_booleans(8, &yes, &no, &is_set);
    assert_true(yes == 1 && no == 0 && is_set);
    assert_int_equal(MPI_Abi_set_fortran_booleans(8, &yes, &no), MPI_SUCCESS);
    assert_mpi_error(MPI_Abi_set_fortran_booleans(8, &yes, &no), MPI_ERR_ABI, "only once");

    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    assert_int_equal(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    MPI_Info_set(info, "mpi_integer_size", "8");
    assert_mpi_error(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "mpi_integer_size is 8");
    MPI_Info_free(&info);

    MPI_Status status = {.MPI_SOURCE = 3, .MPI_TAG = 4};
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Status_c2f(&status, fortran);
    assert_true(fortran[MPI_F_SOURCE] == 3 && fortran[MPI_F_TAG] == 4);
    assert_mpi_error(MPI_Status_f2c(MPI_F_STATUS_IGNORE, &status), MPI_ERR_ARG, "ignored");
}

MPI_TEST(spawning_names_the_remedy)
{
    MPI_Comm children;
    MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &children, NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(bad_rank_is_fatal), .ranks = 2, .status = MPI_ERR_RANK,
         .says = "MPI_Send: there is no rank 2"},
        {MPI_SCENARIO(abort_with_zero_is_no_success), .ranks = 2, .status = 1, .says = "MPI_Abort"},
        {MPI_SCENARIO(failed_start_says_why), .ranks = 2, .mca = "progress=absent", .status = 1,
         .says = "absent"},
        {MPI_SCENARIO(call_before_init), .ranks = 1, .status = MPI_ERR_COMM,
         .says = "MPI_Send: called before MPI_Init"},
        {MPI_SCENARIO(call_after_finalize), .ranks = 1, .status = MPI_ERR_OTHER,
         .says = "MPI_Wait: called after MPI_Finalize"},
        {MPI_SCENARIO(finalize_deletes_attributes_of_self_first), .ranks = 2},
        {MPI_SCENARIO(attributes_follow_their_callbacks), .ranks = 1},
        {MPI_SCENARIO(a_key_may_be_freed_by_each_of_its_attributes), .ranks = 1},
        {MPI_SCENARIO(environment_info_is_the_same_at_any_time), .ranks = 1},
        {MPI_SCENARIO(errors_reach_the_right_handler), .ranks = 1},
        {MPI_SCENARIO(programs_add_error_codes), .ranks = 1},
        {MPI_SCENARIO(info_keeps_keys_in_order), .ranks = 2},
        {MPI_SCENARIO(queries_and_conversions), .ranks = 1},
        {MPI_SCENARIO(many_handles_keep_their_numbers), .ranks = 1},
        {MPI_SCENARIO(a_fortran_binding_must_agree), .ranks = 1},
        {MPI_SCENARIO(spawning_names_the_remedy), .ranks = 2,
         .status = MPI_ERR_UNSUPPORTED_OPERATION, .says = "start every program at once"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
