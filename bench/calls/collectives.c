/* Collectives, and planned communication: persistent, neighbourhood and partitioned. */
#include "survey.h"

enum { PARTS = 16 };

/* Checks on `in` */

static double sum_below(int ranks, size_t at)
{
    double sum = 0;
    for (int r = 0; r < ranks; r++)
        sum += value(r, at);
    return sum;
}

static void holds_sums(int ranks, size_t from)
{
    for (int i = 0; i < n; i++)
        require(in[i] == sum_below(ranks, from + i));
}

static void from_root(void)
{
    if (rank > 0)
        holds_block(0, 0, 0);
}
static void scattered(void)
{
    holds_block(0, 0, (size_t)rank * n);
}
static void from_all(void)
{
    for (int r = 0; r < size; r++)
        holds_block((size_t)r * n, r, 0);
}
static void from_all_at_root(void)
{
    if (rank == 0)
        from_all();
}
static void transposed(void)
{
    for (int r = 0; r < size; r++)
        holds_block((size_t)r * n, r, (size_t)rank * n);
}
static void summed(void)
{
    holds_sums(size, 0);
}
static void summed_at_root(void)
{
    if (rank == 0)
        summed();
}
static void summed_share(void)
{
    holds_sums(size, (size_t)rank * n);
}
static void scanned(void)
{
    holds_sums(rank + 1, 0);
}

/* Collectives */

static void duplicate(void)
{
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_free(&comm);
}

static void split(void)
{
    MPI_Comm_split(WORLD, rank % 2, -rank, &comm);
    MPI_Comm_free(&comm);
}

static void even_counts(void)
{
    for (int r = 0; r < size; r++) {
        counts[r] = n;
        starts[r] = r * n;
    }
}
static void finish(void)
{
    MPI_Wait(&requests[0], NO_STATUS);
}

static void add(void *from, void *to, int *count, MPI_Datatype *unused)
{
    (void)unused;
    for (int i = 0; i < *count; i++)
        ((double *)to)[i] += ((double *)from)[i];
}

static void make_op(void)
{
    MPI_Op_create(add, 1, &op);
}
static void barrier(void)
{
    MPI_Barrier(WORLD);
}
static void bcast(void)
{
    MPI_Bcast(rank == 0 ? out : in, n, D, 0, WORLD);
}
static void reduce(void)
{
    MPI_Reduce(out, in, n, D, MPI_SUM, 0, WORLD);
}
static void allreduce(void)
{
    MPI_Allreduce(out, in, n, D, MPI_SUM, WORLD);
}
static void user_allreduce(void)
{
    MPI_Allreduce(out, in, n, D, op, WORLD);
}
static void scan(void)
{
    MPI_Scan(out, in, n, D, MPI_SUM, WORLD);
}
static void reduce_scatter(void)
{
    MPI_Reduce_scatter_block(out, in, n, D, MPI_SUM, WORLD);
}
static void gather(void)
{
    MPI_Gather(out, n, D, in, n, D, 0, WORLD);
}
static void scatter(void)
{
    MPI_Scatter(out, n, D, in, n, D, 0, WORLD);
}
static void allgather(void)
{
    MPI_Allgather(out, n, D, in, n, D, WORLD);
}
static void alltoall(void)
{
    MPI_Alltoall(out, n, D, in, n, D, WORLD);
}
static void alltoallv(void)
{
    MPI_Alltoallv(out, counts, starts, D, in, counts, starts, D, WORLD);
}
static void ibarrier(void)
{
    MPI_Ibarrier(WORLD, requests);
    finish();
}
static void ibcast(void)
{
    MPI_Ibcast(rank == 0 ? out : in, n, D, 0, WORLD, requests);
    finish();
}
static void iallreduce(void)
{
    MPI_Iallreduce(out, in, n, D, MPI_SUM, WORLD, requests);
    finish();
}
static void ialltoall(void)
{
    MPI_Ialltoall(out, n, D, in, n, D, WORLD, requests);
    finish();
}

/* Planned communication */

static void plan_allreduce(void)
{
    MPI_Allreduce_init(out, in, n, D, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
}
static void start_one(void)
{
    MPI_Start(requests);
    finish();
}
static void neighbours(void)
{
    MPI_Neighbor_alltoall(out, n, D, in, n, D, comm);
}

static void ring(void)
{
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, (int[]){1}, 1, &next, (int[]){1},
                                   MPI_INFO_NULL, 0, &comm);
}

static void plan_parts(void)
{
    n = n / PARTS * PARTS;
    MPI_Precv_init(in, PARTS, n / PARTS, D, previous, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, PARTS, n / PARTS, D, next, 0, WORLD, MPI_INFO_NULL, &requests[1]);
}

static void send_parts(void)
{
    MPI_Startall(2, requests);
    for (int part = 0; part < PARTS; part++)
        MPI_Pready(part, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

const struct survey_case collectives_cases[] = {
    {"barrier", NULL, barrier, NULL, {8}},
    {"bcast", NULL, bcast, from_root, {8, K, 32 * K, M}},
    {"reduce", NULL, reduce, summed_at_root, {8, K, 32 * K, M}},
    {"allreduce", NULL, allreduce, summed, {64, K, 32 * K, M}},
    {"user-allreduce", make_op, user_allreduce, summed, {64, M}},
    {"scan", NULL, scan, scanned, {8, 256 * K}},
    {"reduce-scatter", NULL, reduce_scatter, summed_share, {64, 256 * K}},
    {"gather", NULL, gather, from_all_at_root, {8, 256 * K}},
    {"scatter", NULL, scatter, scattered, {8, 256 * K}},
    {"allgather", NULL, allgather, from_all, {8, 4 * K, 256 * K}},
    {"alltoall", NULL, alltoall, transposed, {8, 4 * K, 256 * K}},
    {"alltoallv", even_counts, alltoallv, transposed, {64, 32 * K}},
    {"ibarrier", NULL, ibarrier, NULL, {8}},
    {"ibcast", NULL, ibcast, from_root, {8, 256 * K}},
    {"iallreduce", NULL, iallreduce, summed, {8, 256 * K}},
    {"ialltoall", NULL, ialltoall, transposed, {8, 32 * K}},
    {"dup", NULL, duplicate, NULL, {8}},
    {"split", NULL, split, NULL, {8}},
    {0},
};

const struct survey_case planned_cases[] = {
    {"allreduce", plan_allreduce, start_one, summed, {8, 256 * K}},
    {"neighbours", ring, neighbours, from_previous, {64, 32 * K}},
    {"parts", plan_parts, send_parts, from_previous, {K, M}},
    {0},
};
