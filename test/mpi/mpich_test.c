/* MPICH's ABI, as a program that was built for it sees it. The values here are written out, so that
 * they check the table that the library is generated from. */
#include "support/support.h"

enum {
    WORLD = 0x44000000,
    SELF = 0x44000001,
    COMM_NULL = 0x04000000,
    REQUEST_NULL = 0x2c000000,
    BYTE = 0x4c00010d,
    INT = 0x4c000405,
    INTEGER = 0x4c00041b,
    UB = 0x4c000011,
    SUM = 0x58000003,
    MESSAGE_NO_PROC = 0x6c000000,
    TAG_UB = 0x64400001,
    HOST = 0x64400003,
    LASTUSEDCODE = 0x6440000b,
    KEYVAL_INVALID = 0x24000000,
    PROC_NULL = -1,
    ANY_SOURCE = -2,
    ANY_TAG = -1,
    THREAD_MULTIPLE = 3,
    STREAM_NULL = 0x3c000000,
    FLOAT16 = 0x4c000246,
    CYCLIC = 122,
    DFLT_DARG = -49767,
    ORDER_FORTRAN = 57,
    ERR_TRUNCATE = 14,
    ERR_IN_STATUS = 17,
    ERR_UNSUPPORTED_OPERATION = 44,
    LASTCODE = 0x3fffffff
};
#define IN_PLACE ((void *)-1)
#define STATUS_IGNORE ((struct status *)1)

struct status {
    int count_low, count_high, source, tag, error;
};

typedef int copy_function(int, int, void *, void *, void **, int *);
typedef int delete_function(int, int, void *, void *);

int MPI_Init_thread(int *, char ***, int, int *), MPI_Finalize(void), MPI_Comm_rank(int, int *);
int MPI_Abi_get_version(int *, int *), MPI_Comm_dup(int, int *), MPI_Comm_free(int *);
int MPI_Send(const void *, int, int, int, int, int);
int MPI_Recv(void *, int, int, int, int, int, struct status *);
int MPI_Irecv(void *, int, int, int, int, int, int *), MPI_Wait(int *, struct status *);
int MPI_Waitall(int, int *, struct status *), MPI_Cancel(int *);
int MPI_Waitany(int, int *, int *, struct status *),
    MPI_Testany(int, int *, int *, int *, struct status *);
int MPI_Mprobe(int, int, int, int *, struct status *);
int MPI_Mrecv(void *, int, int, int *, struct status *);
int MPI_Get_count_c(const struct status *, int, int64_t *);
int MPI_Status_set_elements_c(struct status *, int, int64_t);
int MPI_Test_cancelled(const struct status *, int *);
int MPI_Allreduce(const void *, void *, int, int, int, int);
int MPI_Op_create(void (*)(void *, void *, int *, int *), int, int *), MPI_Op_free(int *);
int MPI_Comm_create_errhandler(void (*)(int *, int *, ...), int *), MPI_Errhandler_free(int *);
int MPI_Comm_set_errhandler(int, int), MPI_Add_error_class(int *), MPI_Error_class(int, int *);
int MPI_Comm_create_keyval(copy_function *, delete_function *, int *, void *);
int MPI_Comm_free_keyval(int *), MPI_Comm_set_attr(int, int, void *);
int MPI_Comm_get_attr(int, int, void *, int *);
int MPI_Type_struct(int, const int *, const intptr_t *, const int *, int *), MPI_Type_free(int *);
int MPI_Type_extent(int, intptr_t *),
    MPI_Type_get_contents(int, int, int, int, int *, intptr_t *, int *);
int MPI_Type_create_subarray(int, const int *, const int *, const int *, int, int, int *);
int MPI_Type_create_darray(int, int, int, const int *, const int *, const int *, const int *, int,
                           int, int *);
int MPI_Type_size(int, int *);
int MPI_Grequest_start(int (*)(void *, struct status *), int (*)(void *), void *, void *, int *);
int MPI_Grequest_complete(int), MPIX_Threadcomm_start(int), MPIX_Stream_progress(int);
copy_function MPIR_Dup_fn;
int MPI_T_init_thread(int, int *), MPI_T_finalize(void), MPI_T_cvar_get_index(const char *, int *);
int MPI_T_cvar_get_info(int, char *, int *, int *, int *, void **, char *, int *, int *, int *);
int MPI_T_pvar_get_index(const char *, int, int *), MPI_T_pvar_session_create(void **);
int MPI_T_pvar_start(void *, void *);
extern void *const MPI_T_PVAR_ALL_HANDLES;

extern struct {
    int bottom, in_place, status_ignore[5];
} mpipriv1_;
void mpi_allreduce_(void *, void *, int *, int *, int *, int *, int *);
void mpi_comm_get_attr_(int *, int *, intptr_t *, int *, int *);
void mpi_recv_(void *, int *, int *, int *, int *, int *, int *, int *);

#define MPICH_TEST(name) \
    static void name##_body(int rank); \
    static void name(onward_group *unused) \
    { \
        int provided, rank; \
        (void)unused; \
        MPI_Init_thread(NULL, NULL, THREAD_MULTIPLE, &provided); \
        assert_int_equal(provided, THREAD_MULTIPLE); \
        MPI_Comm_rank(WORLD, &rank); \
        name##_body(rank); \
        MPI_Finalize(); \
    } \
    static void name##_body(int rank __attribute__((unused)))

MPICH_TEST(messages_and_statuses)
{
    enum { MANY = 700 }; /* more than a wrapper converts on its stack */
    static int got[MANY], requests[MANY];
    static struct status statuses[MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Irecv(&got[i], 1, INT, ANY_SOURCE, ANY_TAG, WORLD, &requests[i]);
        statuses[i].error = 1234;
    }
    for (int i = 0; i < MANY; i++)
        MPI_Send(&i, 1, INT, 1 - rank, i, WORLD);
    MPI_Waitall(MANY, requests, statuses);
    for (int i = 0; i < MANY; i++) {
        assert_true(got[i] == i && requests[i] == REQUEST_NULL && statuses[i].error == 1234);
        assert_true(statuses[i].source == 1 - rank && statuses[i].tag == i);
        assert_true(statuses[i].count_low == 4 && statuses[i].count_high == 0);
    }

    struct status status;
    int message, cancelled;
    MPI_Mprobe(PROC_NULL, 0, WORLD, &message, STATUS_IGNORE);
    assert_int_equal(message, MESSAGE_NO_PROC);
    MPI_Mrecv(got, 1, INT, &message, &status);
    assert_true(message == REQUEST_NULL && status.source == PROC_NULL && status.tag == ANY_TAG);

    int64_t count;
    MPI_Irecv(got, 1, INT, 0, 0, SELF, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
    MPI_Status_set_elements_c(&status, BYTE, (3LL << 32) + 5);
    assert_true(status.count_low == 5 && status.count_high == 7);
    MPI_Get_count_c(&status, BYTE, &count);
    MPI_Test_cancelled(&status, &cancelled);
    assert_true(count == (3LL << 32) + 5 && cancelled);
}

MPICH_TEST(any_finds_each_request_once)
{
    enum { MANY = 41, UNDEFINED = -32766 };
    int got[MANY], requests[MANY], index, done;
    struct status status;
    for (int step = 1; step < MANY; step += 13) {
        for (int i = 0; i < MANY; i++)
            MPI_Irecv(&got[i], 1, INT, 0, i, SELF, &requests[i]);
        for (int i = 0; i < MANY; i++) {
            int tag = i * step % MANY;
            MPI_Testany(MANY, requests, &index, &done, &status);
            assert_true(!done && index == UNDEFINED);
            MPI_Send(&i, 1, INT, 0, tag, SELF);
            MPI_Waitany(MANY, requests, &index, &status);
            assert_true(index == tag && status.tag == tag && got[tag] == i &&
                        requests[tag] == REQUEST_NULL);
        }
        MPI_Testany(MANY, requests, &index, &done, &status);
        assert_true(done && index == UNDEFINED && status.source == ANY_SOURCE);
    }
}

static int seen[2];

static void note_error(int *comm, int *code, ...)
{
    seen[0] = *comm;
    seen[1] = *code;
}

MPICH_TEST(errors_have_their_numbers)
{
    int handler, request, added, class, *last, found, pair[2] = {0};
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(pair, 2, INT, 0, 0, SELF);
    assert_int_equal(MPI_Recv(pair, 1, INT, 0, 0, SELF, STATUS_IGNORE), ERR_TRUNCATE);
    assert_true(seen[0] == SELF && seen[1] == ERR_TRUNCATE);

    struct status status;
    MPI_Irecv(&found, 1, INT, 0, 0, SELF, &request);
    MPI_Send(pair, 2, INT, 0, 0, SELF);
    assert_int_equal(MPI_Waitall(1, &request, &status), ERR_IN_STATUS);
    assert_int_equal(status.error, ERR_TRUNCATE);
    assert_int_equal(MPIX_Stream_progress(STREAM_NULL), 0);
    assert_int_equal(MPIX_Threadcomm_start(WORLD), ERR_UNSUPPORTED_OPERATION);

    MPI_Add_error_class(&added);
    MPI_Error_class(added, &class);
    MPI_Comm_get_attr(WORLD, LASTUSEDCODE, (void *)&last, &found);
    assert_true(added > LASTCODE && class == added && *last == added);
}

static void add_pairs(void *in, void *inout, int *count, int *type)
{
    assert_int_equal(*type, INT);
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i] + 100;
}

static int note_delete(int comm, int key, void *value, void *state)
{
    (void)key;
    assert_ptr_equal(value, state);
    seen[0] = comm;
    return 0;
}

static int query(void *state, struct status *status)
{
    (void)state;
    status->source = PROC_NULL;
    return MPI_Status_set_elements_c(status, INT, 3);
}

static int count_free(void *state)
{
    ++*(int *)state;
    return 0;
}

MPICH_TEST(callbacks_get_their_own_handles)
{
    int op, key, copy, request, frees = 0, sum = rank + 1;
    MPI_Op_create(add_pairs, true, &op);
    MPI_Allreduce(IN_PLACE, &sum, 1, INT, op, WORLD);
    assert_int_equal(sum, 103);
    MPI_Op_free(&op);

    MPI_Comm_create_keyval(MPIR_Dup_fn, note_delete, &key, seen);
    MPI_Comm_set_attr(WORLD, key, seen);
    MPI_Comm_dup(WORLD, &copy);
    int number = copy;
    MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&key);
    assert_true(seen[0] == number && copy == COMM_NULL && key == KEYVAL_INVALID);

    struct status status;
    MPI_Grequest_start(query, count_free, NULL, &frees, &request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    assert_true(frees == 1 && status.source == PROC_NULL && status.count_low == 12);
}

MPICH_TEST(constants_in_results)
{
    int type, old, integers[5], major, minor, *host, found;
    intptr_t extent;
    MPI_Abi_get_version(&major, &minor);
    assert_int_equal(major, -1);
    MPI_Comm_get_attr(WORLD, HOST, (void *)&host, &found);
    assert_int_equal(*host, PROC_NULL);

    MPI_Type_create_subarray(1, (int[]){4}, (int[]){2}, (int[]){1}, ORDER_FORTRAN, INT, &type);
    MPI_Type_get_contents(type, 5, 0, 1, integers, NULL, &old);
    assert_true(integers[4] == ORDER_FORTRAN && old == INT);
    MPI_Type_free(&type);

    uint16_t half = 0x3c00;
    MPI_Allreduce(IN_PLACE, &half, 1, FLOAT16, SUM, WORLD);
    assert_int_equal(half, 0x4000);

    /* In the standard ABI, 19 asks for the default. */
    int size, darray[8];
    for (int darg = 19; darg; darg = darg == 19 ? DFLT_DARG : 0) {
        MPI_Type_create_darray(2, 0, 1, (int[]){20}, (int[]){CYCLIC}, &darg, (int[]){2},
                               ORDER_FORTRAN, BYTE, &type);
        MPI_Type_size(type, &size);
        MPI_Type_get_contents(type, 8, 0, 1, darray, NULL, &old);
        assert_true(size == (darg == 19 ? 19 : 10) && darray[4] == CYCLIC && darray[5] == darg);
        MPI_Type_free(&type);
    }

    MPI_Type_struct(2, (int[]){1, 1}, (intptr_t[]){0, 22}, (int[]){INT, UB}, &type);
    MPI_Type_extent(type, &extent);
    assert_int_equal(extent, 22);
    MPI_Type_free(&type);
}

MPICH_TEST(fortran_has_its_special_arguments)
{
    int sum = rank + 1, one = 1, found, error = -1, status[5];
    intptr_t value;
    mpi_allreduce_(&mpipriv1_.in_place, &sum, &one, &(int){INTEGER}, &(int){SUM}, &(int){WORLD},
                   &error);
    assert_true(sum == 3 && error == 0);
    mpi_comm_get_attr_(&(int){WORLD}, &(int){TAG_UB + 1}, &value, &found, &error);
    assert_true(found && value == INT32_MAX);
    int *places[] = {mpipriv1_.status_ignore, status};
    for (size_t i = 0; i < COUNT(places); i++) {
        MPI_Send(&sum, 1, INT, 0, 9, SELF);
        mpi_recv_(&sum, &one, &(int){INT}, &(int){ANY_SOURCE}, &(int){ANY_TAG}, &(int){SELF},
                  places[i], &error);
    }
    assert_true(status[3] == 9 && mpipriv1_.status_ignore[3] == 0);
}

MPICH_TEST(the_tool_interface_has_its_numbers)
{
    enum { NOT_INITIALIZED = 60, USER_ALL = 223, NO_OBJECT = 9700, READONLY = 60439, LEVEL = 241 };
    int provided, index, verbosity, type, bind, scope;
    void *session;
    assert_int_equal(MPI_T_finalize(), NOT_INITIALIZED);
    assert_int_equal(MPI_T_init_thread(THREAD_MULTIPLE, &provided), 0);
    assert_int_equal(provided, THREAD_MULTIPLE);
    assert_int_equal(MPI_T_cvar_get_index("progress_base_yield_when_idle", &index), 0);
    MPI_T_cvar_get_info(index, NULL, NULL, &verbosity, &type, NULL, NULL, NULL, &bind, &scope);
    assert_true(verbosity == USER_ALL && type == INT && bind == NO_OBJECT && scope == READONLY);
    assert_int_equal(MPI_T_pvar_get_index("message_unexpected", LEVEL, &index), 0);
    assert_int_equal(MPI_T_pvar_session_create(&session), 0);
    assert_int_equal(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), 0);
    assert_int_equal(MPI_T_finalize(), 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(messages_and_statuses), .ranks = 2, .own_init = true},
        {SCENARIO(any_finds_each_request_once), .ranks = 1, .own_init = true},
        {SCENARIO(any_finds_each_request_once), .ranks = 1, .own_init = true, .mca = "trace=stats",
         .says = "  MPI_Waitany                          164 "},
        {SCENARIO(errors_have_their_numbers), .ranks = 1, .own_init = true},
        {SCENARIO(callbacks_get_their_own_handles), .ranks = 2, .own_init = true},
        {SCENARIO(the_tool_interface_has_its_numbers), .ranks = 1, .own_init = true},
        {SCENARIO(constants_in_results), .ranks = 2, .own_init = true},
        {SCENARIO(fortran_has_its_special_arguments), .ranks = 2, .own_init = true},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
