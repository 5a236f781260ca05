/* Collectives on an intercommunicator, persistent ones, and reductions on Fortran's sized types. */
#include "mpi/support.h"

#include <string.h>

enum { RANKS = 5, LONG = 9000 };

/* Calls a collective in the form that `form` picks, and waits for it. */
#define COLLECTIVE(Name, name, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (form == 0) \
            MPI_##Name(__VA_ARGS__); \
        else if (form == 1) \
            MPI_I##name(__VA_ARGS__, &request); \
        else \
            MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
        finish(&request, form == 2); \
    } while (0)

static void finish(MPI_Request *request, bool persistent)
{
    if (persistent)
        MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (persistent)
        MPI_Request_free(request);
}

static int in[RANKS * LONG], out[RANKS * LONG];

static int value(int owner, int at)
{
    return owner * 100000 + at;
}

/* Fails unless `count` ints of `out` from `at` on are the sum of these ranks' from `from` on. Then
 * clears them. */
static void expect_sum(int at, int count, int first, int end, int from)
{
    for (int i = 0; i < count; i++) {
        int sum = 0;
        for (int owner = first; owner < end; owner++)
            sum += value(owner, from + i);
        assert_int_equal(out[at + i], sum);
        out[at + i] = -1;
    }
}

/* Ranks 0 and 1 of the world are one side, and the other three the other. */
struct sides {
    MPI_Comm comm;
    int rank, size, remote_first, remote_size;
};

static void rooted_across(const struct sides *s, int form, int n, bool root_side)
{
    MPI_Comm comm = s->comm;
    int root = !root_side ? 1 : s->rank == 1 ? MPI_ROOT : MPI_PROC_NULL, other = s->remote_first;
    int counts[RANKS] = {n, n, n}, starts[RANKS] = {2 * n, 0, n};
    COLLECTIVE(Bcast, bcast, root_side ? in : out, n, MPI_INT, root, comm);
    if (!root_side)
        expect_sum(0, n, other + 1, other + 2, 0);
    COLLECTIVE(Scatter, scatter, in, n, MPI_INT, out, n, MPI_INT, root, comm);
    if (!root_side)
        expect_sum(0, n, other + 1, other + 2, s->rank * n);
    COLLECTIVE(Scatterv, scatterv, in, counts, starts, MPI_INT, out, n, MPI_INT, root, comm);
    if (!root_side)
        expect_sum(0, n, other + 1, other + 2, starts[s->rank]);
    COLLECTIVE(Reduce, reduce, in, out, n, MPI_INT, MPI_SUM, root, comm);
    if (root == MPI_ROOT)
        expect_sum(0, n, other, other + s->remote_size, 0);
    COLLECTIVE(Gather, gather, in, n, MPI_INT, out, n, MPI_INT, root, comm);
    for (int i = 0; root == MPI_ROOT && i < s->remote_size; i++)
        expect_sum(i * n, n, other + i, other + i + 1, 0);
    COLLECTIVE(Gatherv, gatherv, in, n, MPI_INT, out, counts, starts, MPI_INT, root, comm);
    for (int i = 0; root == MPI_ROOT && i < s->remote_size; i++)
        expect_sum(starts[i], n, other + i, other + i + 1, 0);
}

static void unrooted_across(const struct sides *s, int form, int n)
{
    MPI_Comm comm = s->comm;
    int other = s->remote_first, end = other + s->remote_size;
    int counts[RANKS] = {n, n, n}, starts[RANKS] = {2 * n, 0, n};
    COLLECTIVE(Barrier, barrier, comm);
    COLLECTIVE(Allreduce, allreduce, in, out, n, MPI_INT, MPI_SUM, comm);
    expect_sum(0, n, other, end, 0);
    COLLECTIVE(Allgather, allgather, in, n, MPI_INT, out, n, MPI_INT, comm);
    for (int i = 0; i < s->remote_size; i++)
        expect_sum(i * n, n, other + i, other + i + 1, 0);
    COLLECTIVE(Allgatherv, allgatherv, in, n, MPI_INT, out, counts, starts, MPI_INT, comm);
    for (int i = 0; i < s->remote_size; i++)
        expect_sum(starts[i], n, other + i, other + i + 1, 0);
    COLLECTIVE(Alltoall, alltoall, in, n, MPI_INT, out, n, MPI_INT, comm);
    for (int i = 0; i < s->remote_size; i++)
        expect_sum(i * n, n, other + i, other + i + 1, s->rank * n);
    COLLECTIVE(Alltoallv, alltoallv, in, counts, starts, MPI_INT, out, counts, starts, MPI_INT,
               comm);
    for (int i = 0; i < s->remote_size; i++)
        expect_sum(starts[i], n, other + i, other + i + 1, starts[s->rank]);
    /* Each side cuts the same total among its own ranks. */
    int share = n / 2 * s->remote_size, uneven[RANKS] = {0, share * s->size, 0};
    COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, in, out, share, MPI_INT, MPI_SUM, comm);
    expect_sum(0, share, other, end, s->rank * share);
    COLLECTIVE(Reduce_scatter, reduce_scatter, in, out, uneven, MPI_INT, MPI_SUM, comm);
    expect_sum(0, uneven[s->rank], other, end, 0);
}

MPI_TEST(across_an_intercommunicator)
{
    bool low = rank < 2;
    struct sides s = {.remote_first = low ? 2 : 0};
    MPI_Comm side;
    MPI_Comm_split(WORLD, low, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, s.remote_first, 0, &s.comm);
    MPI_Comm_rank(s.comm, &s.rank);
    MPI_Comm_size(s.comm, &s.size);
    MPI_Comm_remote_size(s.comm, &s.remote_size);
    for (int i = 0; i < RANKS * LONG; i++)
        in[i] = value(rank, i);
    for (int i = 0; i < 9; i++) {
        int form = i % 3, n = (int[]){0, 2, LONG}[i / 3];
        rooted_across(&s, form, n, low);
        rooted_across(&s, form, n, !low);
        unrooted_across(&s, form, n);
    }
    MPI_Comm_set_errhandler(s.comm, MPI_ERRORS_RETURN);
    assert_mpi_error(MPI_Bcast(in, 1, MPI_INT, 3, s.comm), MPI_ERR_ROOT, "MPI_ROOT");
    assert_mpi_error(MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, s.comm), MPI_ERR_BUFFER,
                     "MPI_IN_PLACE");
    MPI_Comm_free(&s.comm);
    MPI_Comm_free(&side);
}

/* Appends the right operand's digits to the left one's. */
static void append(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        int *digits = (int *)right + i, scale = 1;
        while (scale <= *digits)
            scale *= 10;
        *digits += ((int *)left)[i] * scale;
    }
}

/* A plan outlives its type, operation and communicator, and ranks start plans in any order. */
MPI_TEST(persistent_ones_run_again_and_again)
{
    MPI_Comm comm;
    MPI_Datatype every_other;
    MPI_Op op;
    MPI_Request requests[3];
    int digit, digits, spaced[4] = {0};
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Op_create(append, false, &op);
    MPI_Allreduce_init(in, out, LONG, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(&digit, &digits, 1, MPI_INT, op, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Bcast_init(spaced, 1, every_other, 3, comm, MPI_INFO_NULL, &requests[2]);
    MPI_Op_free(&op);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&comm);
    for (int run = 0; run < 5; run++) {
        for (int i = 0; i < LONG; i++)
            in[i] = value(rank, run + i);
        digit = 1 + run + rank;
        spaced[0] = spaced[1] = spaced[2] = value(rank, run);
        for (int i = 0; i < 3; i++)
            MPI_Start(&requests[(i + rank + run) % 3]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        expect_sum(0, LONG, 0, size, run);
        assert_int_equal(digits, 12345 + run * 11111);
        assert_memory_equal(spaced, ((int[]){value(3, run), value(rank, run), value(3, run), 0}),
                            sizeof spaced);
    }
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
}

static void expect_bits(MPI_Datatype type, MPI_Op op, const void *left, const void *right,
                        const void *wanted)
{
    char result[32];
    int size;
    MPI_Type_size(type, &size);
    MPI_Reduce_local(left, memcpy(result, right, (size_t)size), 1, type, op);
    assert_memory_equal(result, wanted, (size_t)size);
}

__extension__ typedef unsigned __int128 wide;

/* A binary128 with these first 32 bits, and this last one. */
#define QUAD(high, last) ((wide)(high) << 96 | (last))
#define HALVES(...) ((uint16_t[]){__VA_ARGS__})
#define WIDES(...) ((wide[]){__VA_ARGS__})

MPI_TEST(sized_types_reduce)
{
    /* 1 + 2; a tie, which goes to even; the largest and 16 overflow; subnormal numbers. */
    expect_bits(MPI_REAL2, MPI_SUM, HALVES(0x3c00), HALVES(0x4000), HALVES(0x4200));
    expect_bits(MPI_REAL2, MPI_SUM, HALVES(0x6801), HALVES(0x3c00), HALVES(0x6802));
    expect_bits(MPI_REAL2, MPI_SUM, HALVES(0x7bff), HALVES(0x4c00), HALVES(0x7c00));
    expect_bits(MPI_REAL2, MPI_PROD, HALVES(0x0400), HALVES(0xb800), HALVES(0x8200));
    expect_bits(MPI_REAL2, MPI_MIN, HALVES(0xc000), HALVES(0x3c00), HALVES(0xc000));
    /* (1 + 2i)(2 + i) = 5i */
    expect_bits(MPI_COMPLEX4, MPI_PROD, HALVES(0x3c00, 0x4000), HALVES(0x4000, 0x3c00),
                HALVES(0, 0x4500));
    wide one = QUAD(0x3fff0000, 0), two = QUAD(0x40000000, 0), five = QUAD(0x40014000, 0);
    expect_bits(MPI_COMPLEX32, MPI_PROD, WIDES(one, two), WIDES(two, one), WIDES(0, five));
    expect_bits(MPI_COMPLEX32, MPI_SUM, WIDES(one, five), WIDES(one, 0), WIDES(two, five));
    expect_bits(MPI_REAL16, MPI_SUM, WIDES(one + 1), WIDES(one + 1), WIDES(two + 1));
    expect_bits(MPI_INTEGER16, MPI_SUM, WIDES(UINT64_MAX), WIDES(1), WIDES((wide)1 << 64));
    expect_bits(MPI_INTEGER16, MPI_MIN, WIDES(-(wide)1), WIDES(1), WIDES(-(wide)1));
    expect_bits(MPI_LOGICAL16, MPI_LXOR, WIDES(1), WIDES(0), WIDES(1));
    expect_bits(MPI_WCHAR, MPI_MAX, L"z", L"a", L"z");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(across_an_intercommunicator), .ranks = RANKS},
        {MPI_SCENARIO(persistent_ones_run_again_and_again), .ranks = RANKS},
        {MPI_SCENARIO(sized_types_reduce), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios),
                          WORDS("btl=self,sm progress=default", "btl=self,tcp progress=async"));
}
