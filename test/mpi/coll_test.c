/* MPI's arguments reach the collectives as they should. test/framework/coll tests the algorithms.
 */
#include "mpi/support.h"

enum { RANKS = 3, ROOT = 1, ROOM = 24, FORMS = 4 };

static int form;

/* Calls the current form: blocking or not, with int counts or large ones. */
#define ARGUMENTS(...) __VA_ARGS__
#define CALL_V(name, iname, small, large) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (form == 0) \
            name(ARGUMENTS small, WORLD); \
        else if (form == 1) \
            name##_c(ARGUMENTS large, WORLD); \
        else if (form == 2) \
            iname(ARGUMENTS small, WORLD, &request); \
        else \
            iname##_c(ARGUMENTS large, WORLD, &request); \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } while (0)
#define CALL(name, iname, ...) CALL_V(name, iname, (__VA_ARGS__), (__VA_ARGS__))

static int in[ROOM], out[ROOM];

static void reset(int rank)
{
    for (int i = 0; i < ROOM; i++) {
        in[i] = 100 * rank + i + 1;
        out[i] = 0;
    }
}

#define assert_out(...) assert_memory_equal(out, ((int[ROOM]){__VA_ARGS__}), sizeof out)

/* An int and a gap. */
static MPI_Datatype spaced_int(void)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}

/* What a rank does not use is invalid on purpose. */
MPI_TEST(equal_blocks)
{
    MPI_Datatype spaced = spaced_int();
    bool root = rank == ROOT;
    MPI_Datatype at_root = root ? spaced : MPI_DATATYPE_NULL;
    int two_at_root = root ? 2 : -1, mine = 2 * rank + 1;
    for (form = 0; form < FORMS; form++) {
        reset(rank);
        CALL(MPI_Bcast, MPI_Ibcast, root ? in : out, 2, root ? MPI_INT : spaced, ROOT);
        if (!root)
            assert_out(101, 0, 102);
        reset(rank);
        CALL(MPI_Gather, MPI_Igather, in, 2, MPI_INT, root ? out : NULL, two_at_root, at_root,
             ROOT);
        if (root)
            assert_out(1, 0, 2, 0, 101, 0, 102, 0, 201, 0, 202);
        reset(rank);
        out[1] = 7;
        CALL(MPI_Gather, MPI_Igather, root ? MPI_IN_PLACE : in, root ? -1 : 1, MPI_INT, out, 1,
             MPI_INT, ROOT);
        if (root)
            assert_out(1, 7, 201);
        reset(rank);
        CALL(MPI_Scatter, MPI_Iscatter, root ? in : NULL, two_at_root, at_root, out, 2, MPI_INT,
             ROOT);
        assert_out(101 + 4 * rank, 103 + 4 * rank);
        reset(rank);
        CALL(MPI_Scatter, MPI_Iscatter, in, 1, MPI_INT, root ? MPI_IN_PLACE : out, 1, MPI_INT,
             ROOT);
        assert_out(root ? 0 : 101 + rank);
        reset(rank);
        CALL(MPI_Allgather, MPI_Iallgather, in, 2, spaced, out, 2, MPI_INT);
        assert_out(1, 3, 101, 103, 201, 203);
        reset(rank);
        out[2 * rank] = mine;
        CALL(MPI_Allgather, MPI_Iallgather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, out, 1, spaced);
        assert_out(1, 0, 3, 0, 5);
        out[2 * rank] = -mine;
        CALL(MPI_Allgather, MPI_Iallgather, &out[2 * rank], 1, MPI_INT, out, 1, spaced);
        assert_out(-1, 0, -3, 0, -5);
        reset(rank);
        CALL(MPI_Alltoall, MPI_Ialltoall, in, 1, spaced, out, 1, MPI_INT);
        assert_out(mine, 100 + mine, 200 + mine);
        CALL(MPI_Alltoall, MPI_Ialltoall, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, out, 1, MPI_INT);
        assert_out(in[0], in[2], in[4]);
    }
    MPI_Type_free(&spaced);
}

/* Displacements are out of order, and one is negative. */
MPI_TEST(unequal_blocks)
{
    MPI_Datatype spaced = spaced_int();
    const int counts[] = {2, 0, 1}, at[] = {1, 9, -1}, count = counts[rank];
    const MPI_Count large_counts[] = {2, 0, 1};
    const MPI_Aint large_at[] = {1, 9, -1};
    bool root = rank == ROOT;
    for (form = 0; form < FORMS; form++) {
        reset(rank);
        CALL_V(MPI_Gatherv, MPI_Igatherv,
               (in, count, MPI_INT, out + 2, root ? counts : NULL, root ? at : NULL, spaced, ROOT),
               (in, count, MPI_INT, out + 2, large_counts, large_at, spaced, ROOT));
        if (root)
            assert_out(201, 0, 0, 0, 1, 0, 2);
        reset(rank);
        CALL_V(MPI_Allgatherv, MPI_Iallgatherv, (in, count, MPI_INT, out + 2, counts, at, spaced),
               (in, count, MPI_INT, out + 2, large_counts, large_at, spaced));
        assert_out(201, 0, 0, 0, 1, 0, 2);
        reset(rank);
        CALL_V(MPI_Scatterv, MPI_Iscatterv, (in + 2, counts, at, spaced, out, count, MPI_INT, ROOT),
               (in + 2, large_counts, large_at, spaced, out, count, MPI_INT, ROOT));
        assert_out((int[]){105, 0, 101}[rank], rank == 0 ? 107 : 0);

        const int same[] = {count, count, count}, apart[] = {0, 2, 4};
        const MPI_Count large_same[] = {count, count, count};
        const MPI_Aint large_apart[] = {0, 2, 4};
        reset(rank);
        CALL_V(MPI_Alltoallv, MPI_Ialltoallv,
               (in, same, apart, MPI_INT, out + 2, counts, at, spaced),
               (in, large_same, large_apart, MPI_INT, out + 2, large_counts, large_at, spaced));
        assert_out(201 + 2 * rank, 0, 0, 0, 1 + 2 * rank, 0, 2 + 2 * rank);

        const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
        const MPI_Datatype mixed[] = {spaced, MPI_DATATYPE_NULL, MPI_INT};
        MPI_Aint addresses[RANKS] = {0};
        MPI_Get_address(&out[1], &addresses[0]);
        MPI_Get_address(&out[0], &addresses[2]);
        reset(rank);
        CALL_V(MPI_Alltoallw, MPI_Ialltoallw,
               (in, same, (int[]){0, 4, 8}, ints, out, counts, (int[]){4, 0, 0}, mixed),
               (in, large_same, (MPI_Aint[]){0, 4, 8}, ints, MPI_BOTTOM, large_counts, addresses,
                mixed));
        assert_out(201 + rank, 1 + rank, 0, 2 + rank);
    }
    MPI_Type_free(&spaced);
}

MPI_TEST(reductions)
{
    MPI_Datatype spaced = spaced_int();
    for (form = 0; form < FORMS; form++) {
        reset(rank);
        CALL(MPI_Reduce, MPI_Ireduce, in, rank == ROOT ? out : NULL, 2, spaced, MPI_SUM, ROOT);
        if (rank == ROOT)
            assert_out(303, 0, 309);
        reset(rank);
        CALL(MPI_Allreduce, MPI_Iallreduce, in, out, 2, MPI_INT, MPI_MAX);
        CALL(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM);
        assert_out(603, 202);
        reset(rank);
        CALL(MPI_Scan, MPI_Iscan, in, out, 1, MPI_INT, MPI_SUM);
        assert_out((int[]){1, 102, 303}[rank]);
        reset(rank);
        CALL(MPI_Exscan, MPI_Iexscan, in, rank ? out : NULL, 1, MPI_INT, MPI_SUM);
        assert_out((int[]){0, 1, 102}[rank]);
        reset(rank);
        CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in, out, 2, spaced, MPI_MIN);
        assert_out(1 + 4 * rank, 0, 3 + 4 * rank);
        reset(rank);
        CALL_V(MPI_Reduce_scatter, MPI_Ireduce_scatter,
               (in, rank == 1 ? NULL : out, (int[]){2, 0, 1}, MPI_INT, MPI_MAX),
               (in, out, (MPI_Count[]){2, 0, 1}, MPI_INT, MPI_MAX));
        assert_out((int[]){201, 0, 203}[rank], rank == 0 ? 202 : 0);
        CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, MPI_IN_PLACE, in, 1, MPI_INT,
             MPI_MAX);
        assert_int_equal(in[0], 201 + rank);
        CALL(MPI_Allreduce, MPI_Iallreduce, NULL, NULL, 0, MPI_INT, MPI_SUM);
    }
    MPI_Type_free(&spaced);
}

MPI_TEST(predefined_operations)
{
    static const struct {
        MPI_Op op;
        int result;
    } cases[] = {{MPI_SUM, 4}, {MPI_PROD, -12}, {MPI_MIN, -2}, {MPI_MAX, 6},  {MPI_LAND, 1},
                 {MPI_LOR, 1}, {MPI_LXOR, 0},   {MPI_BAND, 6}, {MPI_BOR, -2}, {MPI_BXOR, -8}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        short small = 6;
        long large = 6;
        MPI_Reduce_local(&(short){-2}, &small, 1, MPI_SHORT, cases[i].op);
        MPI_Reduce_local_c(&(long){-2}, &large, 1, MPI_LONG, cases[i].op);
        assert_int_equal(small, cases[i].result);
        assert_int_equal(large, cases[i].result);
    }
    unsigned most = rank == 1 ? UINT32_MAX : 1;
    MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_UNSIGNED, MPI_MAX, WORLD);
    assert_int_equal(most, UINT32_MAX);

    /* These pairs have padding: at the end of one, and in the middle of the other. */
    enum { PAIRS = 5000 };
    static struct {
        double value;
        int index;
    } doubles[PAIRS];
    static struct {
        short value;
        int index;
    } shorts[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        doubles[i].value = shorts[i].value = (short)(i % size == rank);
        doubles[i].index = shorts[i].index = 10 - rank;
    }
    MPI_Allreduce(MPI_IN_PLACE, doubles, PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, shorts, PAIRS, MPI_SHORT_INT, MPI_MINLOC, WORLD);
    for (int i = 0; i < PAIRS; i++) {
        assert_true(doubles[i].value == 1 && doubles[i].index == 10 - i % size);
        assert_true(shorts[i].value == 0 && shorts[i].index == (i % size == 2 ? 9 : 8));
    }
}

/* Writing digits after one another is associative, and does not commute. */
struct digits {
    char unused;
    int64_t value;
    int16_t scale;
};

static MPI_Datatype digits_type;

static void append_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    assert_ptr_equal(*type, digits_type);
    const struct digits *a = left;
    struct digits *b = right;
    for (MPI_Count i = 0; i < *count; i++)
        b[i] = (struct digits){b[i].unused, a[i].value * b[i].scale + b[i].value,
                               (int16_t)(a[i].scale * b[i].scale)};
}

static void append(void *left, void *right, int *count, MPI_Datatype *type)
{
    append_large(left, right, &(MPI_Count){*count}, type);
}

/* The type leaves out a member, or is the whole struct. Both handles are freed while in use. */
MPI_TEST(own_operations)
{
    static struct digits numbers[3000];
    for (int trial = 0; trial < 8; trial++) {
        MPI_Datatype members, type;
        MPI_Type_create_struct(
            2, (int[]){1, 1},
            (MPI_Aint[]){offsetof(struct digits, value), offsetof(struct digits, scale)},
            (MPI_Datatype[]){MPI_INT64_T, MPI_INT16_T}, &members);
        if (trial & 1)
            MPI_Type_create_resized(members, 0, sizeof *numbers, &type);
        else
            MPI_Type_contiguous(sizeof *numbers, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        digits_type = type;
        MPI_Op op;
        if (trial & 2)
            MPI_Op_create(append, false, &op);
        else
            MPI_Op_create_c(append_large, false, &op);
        int commutes, count = trial & 4 ? COUNT(numbers) : 2;
        MPI_Op_commutative(op, &commutes);
        assert_false(commutes);

        for (int i = 0; i < count; i++)
            numbers[i] = (struct digits){'x', (rank + i) % 10, 10};
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, numbers, count, type, op, WORLD, &request);
        MPI_Op_free(&op);
        MPI_Type_free(&type);
        MPI_Type_free(&members);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        assert_ptr_equal(op, MPI_OP_NULL);
        for (int i = 0; i < count; i++) {
            assert_int_equal(numbers[i].value, i % 10 * 100 + (i + 1) % 10 * 10 + (i + 2) % 10);
            assert_int_equal(numbers[i].unused, 'x');
        }
    }
}

MPI_TEST(bad_arguments)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Datatype spaced = spaced_int();
    MPI_Op sum = MPI_SUM;
    const int ones[] = {1, 1, 1}, last_bad[] = {1, 1, -1};

    assert_int_equal(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    assert_int_equal(MPI_Ibarrier(comm, NULL), MPI_ERR_ARG);
    assert_int_equal(MPI_Bcast(in, 1, MPI_INT, size, comm), MPI_ERR_ROOT);
    assert_int_equal(MPI_Bcast(in, -1, MPI_INT, 0, comm), MPI_ERR_COUNT);
    assert_int_equal(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allgather(in, 1, spaced, out, 1, MPI_DATATYPE_NULL, comm), MPI_ERR_TYPE);
    assert_int_equal(MPI_Allgather_c(in, 1, spaced, out, INT64_MAX / 2, MPI_CHAR, comm),
                     MPI_ERR_COUNT);
    assert_int_equal(MPI_Allgatherv(in, 1, spaced, out, last_bad, ones, spaced, comm),
                     MPI_ERR_COUNT);
    assert_int_equal(MPI_Allgatherv(in, 1, spaced, out, ones, NULL, spaced, comm), MPI_ERR_ARG);
    assert_int_equal(MPI_Alltoall(in, 1, spaced, in, 1, spaced, comm), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Alltoallv(in, ones, (int[]){0, 1, 2}, MPI_INT, in, ones, (int[]){0, 1, 2},
                                   MPI_INT, comm),
                     MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER);
    assert_int_equal(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, comm), MPI_ERR_OP);
    assert_int_equal(MPI_Allreduce(in, out, 1, MPI_INT, MPI_REPLACE, comm), MPI_ERR_OP);
    assert_int_equal(MPI_Allreduce(in, out, 1, MPI_INT, MPI_MAXLOC, comm), MPI_ERR_OP);
    assert_int_equal(MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_LAND, comm), MPI_ERR_OP);
    assert_int_equal(MPI_Allreduce(in, out, 1, MPI_2INT, MPI_SUM, comm), MPI_ERR_OP);
    assert_int_equal(MPI_Reduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, (rank + 1) % size, comm),
                     MPI_ERR_BUFFER);
    assert_int_equal(MPI_Reduce_scatter(in, out, last_bad, MPI_INT, MPI_SUM, comm), MPI_ERR_COUNT);
    assert_int_equal(MPI_Op_free(&sum), MPI_ERR_OP);

    /* An error that comes later still goes to this communicator's handler, not the world's. */
    MPI_Request request;
    MPI_Ibcast(in, rank == 0 ? 2 : 1, MPI_INT, 0, comm, &request);
    assert_int_equal(MPI_Wait(&request, MPI_STATUS_IGNORE),
                     rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    assert_int_equal(MPI_Barrier(comm), MPI_SUCCESS);
    MPI_Type_free(&spaced);
}

/* Few values, so that many tie; and an odd count, so that a vector loop leaves a tail. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define CHECK_PAIRS(datatype, value_type, index_type) \
    for (int sign = -1; sign <= 1; sign += 2) { \
        struct { \
            value_type value; \
            index_type index; \
        } left[101], right[101], want[101]; \
        for (size_t i = 0; i < COUNT(left); i++) { \
            left[i].value = (value_type)(draw(3) - 1), left[i].index = (index_type)draw(9); \
            right[i].value = (value_type)(draw(3) - 1), right[i].index = (index_type)draw(9); \
            int lead = sign * (int)(left[i].value - right[i].value); \
            want[i] = (lead ? lead > 0 : left[i].index < right[i].index) ? left[i] : right[i]; \
        } \
        MPI_Reduce_local(left, right, COUNT(left), datatype, sign < 0 ? MPI_MINLOC : MPI_MAXLOC); \
        for (size_t i = 0; i < COUNT(left); i++) \
            assert_true(right[i].value == want[i].value && right[i].index == want[i].index); \
    }
// NOLINTEND(bugprone-macro-parentheses)

static int draw(unsigned choices)
{
    static uint64_t seed = 1;
    return (int)(random_next(&seed) % choices);
}

MPI_TEST(every_pair_finds_its_extreme)
{
    CHECK_PAIRS(MPI_FLOAT_INT, float, int);
    CHECK_PAIRS(MPI_DOUBLE_INT, double, int);
    CHECK_PAIRS(MPI_LONG_DOUBLE_INT, long double, int);
    CHECK_PAIRS(MPI_SHORT_INT, short, int);
    CHECK_PAIRS(MPI_LONG_INT, long, int);
    CHECK_PAIRS(MPI_2INT, int, int);
    CHECK_PAIRS(MPI_2INTEGER, int, int);
    CHECK_PAIRS(MPI_2REAL, float, float);
    CHECK_PAIRS(MPI_2DOUBLE_PRECISION, double, double);
}

MPI_TEST(an_error_names_its_cause)
{
    MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_BOR, WORLD);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(equal_blocks), .ranks = RANKS},
        {MPI_SCENARIO(unequal_blocks), .ranks = RANKS},
        {MPI_SCENARIO(reductions), .ranks = RANKS},
        {MPI_SCENARIO(predefined_operations), .ranks = RANKS},
        {MPI_SCENARIO(every_pair_finds_its_extreme), .ranks = 1},
        {MPI_SCENARIO(own_operations), .ranks = RANKS},
        {MPI_SCENARIO(bad_arguments), .ranks = RANKS},
        {MPI_SCENARIO(an_error_names_its_cause), .ranks = 1, .status = MPI_ERR_OP,
         .says = "MPI_Allreduce: MPI_BOR does not reduce MPI_DOUBLE"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), every_variant());
}
