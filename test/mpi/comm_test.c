/* Groups, communicators and Cartesian topologies. */
#include "mpi/support.h"

#include <limits.h>

#define RANKS(...) COUNT(((int[]){__VA_ARGS__})), ((int[]){__VA_ARGS__})

static MPI_Group group_of(MPI_Comm comm)
{
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    return group;
}

static MPI_Group group_with(int count, const int *ranks)
{
    MPI_Group world = group_of(WORLD), group;
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* Checks its members by their ranks in the world, and frees it. */
static void expect_group(MPI_Group group, int count, const int *members)
{
    MPI_Group world = group_of(WORLD);
    int size, found[8];
    MPI_Group_size(group, &size);
    assert_int_equal(size, count);
    MPI_Group_translate_ranks(group, count, (int[]){0, 1, 2, 3, 4, 5, 6, 7}, world, found);
    assert_memory_equal(found, members, (size_t)count * sizeof *found);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    assert_ptr_equal(group, MPI_GROUP_NULL);
}

static void expect_comm(MPI_Comm comm, int count, const int *members)
{
    int rank, found[8];
    expect_group(group_of(comm), count, members);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Allgather(&rank, 1, MPI_INT, found, 1, MPI_INT, comm);
    assert_memory_equal(found, members, (size_t)count * sizeof *found);
    MPI_Comm_free(&comm);
    assert_ptr_equal(comm, MPI_COMM_NULL);
}

static int likeness(MPI_Comm a, MPI_Comm b)
{
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

static void return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

MPI_TEST(groups)
{
    MPI_Group world = group_of(WORLD), a = group_with(RANKS(4, 1, 2)),
              b = group_with(RANKS(2, 0, 4));
    MPI_Group made;
    int result, found[3];
    MPI_Group_union(a, b, &made);
    expect_group(made, RANKS(4, 1, 2, 0));
    MPI_Group_intersection(a, b, &made);
    expect_group(made, RANKS(4, 2));
    MPI_Group_difference(a, b, &made);
    expect_group(made, RANKS(1));
    MPI_Group_excl(a, RANKS(1), &made);
    expect_group(made, RANKS(4, 2));
    MPI_Group_range_incl(world, 2, (int[][3]){{4, 1, -2}, {0, 1, INT_MAX}}, &made);
    MPI_Group_compare(made, b, &result);
    assert_int_equal(result, MPI_SIMILAR);
    expect_group(made, RANKS(4, 2, 0));
    MPI_Group_range_excl(world, 1, (int[][3]){{1, 3, 2}}, &made);
    expect_group(made, RANKS(0, 2, 4));
    MPI_Group_difference(a, world, &made);
    assert_ptr_equal(made, MPI_GROUP_EMPTY);
    MPI_Group_free(&made);

    MPI_Group_compare(a, b, &result);
    assert_int_equal(result, MPI_UNEQUAL);
    MPI_Group_compare(a, a, &result);
    assert_int_equal(result, MPI_IDENT);
    MPI_Group_rank(a, &result);
    assert_int_equal(result, ((int[]){MPI_UNDEFINED, 1, 2, MPI_UNDEFINED, 0})[rank]);
    MPI_Group_translate_ranks(a, 3, (int[]){1, MPI_PROC_NULL, 0}, b, found);
    assert_memory_equal(found, ((int[]){MPI_UNDEFINED, MPI_PROC_NULL, 2}), sizeof found);

    return_errors();
    assert_int_equal(MPI_Group_incl(a, RANKS(0, 0), &made), MPI_ERR_RANK);
    assert_int_equal(MPI_Group_excl(a, RANKS(3), &made), MPI_ERR_RANK);
    assert_int_equal(MPI_Group_range_incl(a, 1, (int[][3]){{0, 2, 0}}, &made), MPI_ERR_ARG);
    assert_int_equal(MPI_Group_size(MPI_GROUP_NULL, &result), MPI_ERR_GROUP);
    MPI_Group_free(&world);
    MPI_Group_free(&a);
    MPI_Group_free(&b);
}

MPI_TEST(constructors)
{
    MPI_Comm made;
    MPI_Comm_split(WORLD, 0, -rank, &made);
    assert_int_equal(likeness(made, WORLD), MPI_SIMILAR);
    assert_int_equal(likeness(made, made), MPI_IDENT);
    assert_int_equal(likeness(made, MPI_COMM_SELF), MPI_UNEQUAL);
    expect_comm(made, RANKS(4, 3, 2, 1, 0));
    MPI_Comm_split(WORLD, rank == 2 ? 9 : MPI_UNDEFINED, 0, &made);
    assert_int_equal(made == MPI_COMM_NULL, rank != 2);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank == 1, MPI_INFO_NULL, &made);
    expect_comm(made, RANKS(0, 2, 3, 4, 1));
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, MPI_INFO_NULL, &made);
    assert_ptr_equal(made, MPI_COMM_NULL);

    const int *members = rank % 2 ? (int[]){3, 1} : (int[]){4, 0};
    MPI_Group group = group_with(2, members);
    for (int among_members = 0; among_members < 2; among_members++) {
        if (among_members)
            MPI_Comm_create_group(WORLD, group, 3, &made);
        else
            MPI_Comm_create(WORLD, group, &made);
        if (rank == 2)
            assert_ptr_equal(made, MPI_COMM_NULL);
        else
            expect_comm(made, 2, members);
    }

    return_errors();
    assert_int_equal(MPI_Comm_create(MPI_COMM_SELF, group, &made), MPI_ERR_GROUP);
    assert_int_equal(MPI_Comm_create_group(WORLD, group, -1, &made), MPI_ERR_TAG);
    assert_int_equal(MPI_Comm_split(WORLD, -7, 0, &made), MPI_ERR_ARG);
    assert_int_equal(MPI_Comm_free(&(MPI_Comm){WORLD}), MPI_ERR_COMM);
    assert_int_equal(MPI_Comm_remote_size(WORLD, &size), MPI_ERR_COMM);
    MPI_Group_free(&group);
}

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag)
{
    (void)comm, (void)key, (void)state, (void)value, (void)copy, (void)flag;
    return MPI_ERR_OTHER;
}

/* A copy has its parent's attributes and handler as they were at the call, and not its name. */
MPI_TEST(copies)
{
    MPI_Comm parent, copy;
    MPI_Request request;
    MPI_Info info;
    char name[MPI_MAX_OBJECT_NAME];
    int key, flag, length, *value;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(parent, key, &rank);
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    MPI_Comm_set_name(parent, " solver  ");
    MPI_Comm_get_info(parent, &info);
    MPI_Comm_idup_with_info(parent, info, &copy, &request);
    MPI_Info_free(&info);
    MPI_Comm_set_attr(parent, key, &size);
    MPI_Comm_get_name(parent, name, &length);
    assert_string_equal(name, " solver");
    MPI_Comm_free(&parent);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    assert_int_equal(likeness(copy, WORLD), MPI_CONGRUENT);
    MPI_Comm_get_attr(copy, key, &value, &flag);
    assert_true(flag && value == &rank);
    MPI_Comm_get_name(copy, name, &length);
    assert_int_equal(length, 0);
    MPI_Comm_free_keyval(&key);

    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(copy, key, NULL);
    assert_int_equal(MPI_Comm_dup(copy, &parent), MPI_ERR_OTHER);
    assert_int_equal(MPI_Comm_idup(copy, &parent, &request), MPI_ERR_OTHER);
    assert_ptr_equal(parent, MPI_COMM_NULL);
    MPI_Comm_free_keyval(&key);
    expect_comm(copy, RANKS(0, 1, 2));
}

MPI_TEST(persistent_requests_outlive_their_communicator)
{
    MPI_Comm comm;
    MPI_Request request;
    int value = rank == 0 ? 5 : 0;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0)
        MPI_Send_init(&value, 1, MPI_INT, 1, 0, comm, &request);
    else
        MPI_Recv_init(&value, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    assert_int_equal(value, 5);
}

MPI_TEST(intercommunicators)
{
    bool odd = rank % 2;
    MPI_Comm side, inter, copy, made;
    MPI_Group remote;
    int flag, got;
    MPI_Comm_split(WORLD, odd, 0, &side);
    MPI_Intercomm_create(side, 0, rank < 2 ? WORLD : MPI_COMM_NULL, !odd, 4, &inter);
    MPI_Comm_dup(inter, &copy);
    assert_int_equal(likeness(inter, copy), MPI_CONGRUENT);
    assert_int_equal(likeness(inter, side), MPI_UNEQUAL);
    MPI_Comm_test_inter(copy, &flag);
    MPI_Comm_remote_size(copy, &size);
    assert_true(flag && size == (odd ? 3 : 2));
    MPI_Comm_remote_group(copy, &remote);
    expect_group(remote, size, odd ? (int[]){0, 2, 4} : (int[]){1, 3});
    if (rank < 4) {
        MPI_Sendrecv(&rank, 1, MPI_INT, rank / 2, 0, &got, 1, MPI_INT, rank / 2, 0, copy,
                     MPI_STATUS_IGNORE);
        assert_int_equal(got, rank ^ 1);
    }
    MPI_Barrier(copy);
    MPI_Intercomm_merge(copy, !odd, &made);
    expect_comm(made, RANKS(1, 3, 0, 2, 4));

    MPI_Group group = odd ? group_with(RANKS(3)) : group_with(RANKS(4, 0));
    MPI_Comm_create(inter, group, &made);
    MPI_Group_free(&group);
    assert_int_equal(made == MPI_COMM_NULL, rank == 1 || rank == 2);
    if (made != MPI_COMM_NULL) {
        MPI_Comm_remote_group(made, &remote);
        expect_group(remote, odd ? 2 : 1, odd ? (int[]){4, 0} : (int[]){3});
    }
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    assert_int_equal(MPI_Scan(&rank, &got, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM);
}

MPI_TEST(grids)
{
    MPI_Comm made, grid;
    int dims[2], periods[2], coords[2], from, to, kind;
    return_errors();
    assert_int_equal(MPI_Cart_create(WORLD, RANKS(2, 4), (int[]){0, 0}, 0, &made), MPI_ERR_ARG);
    assert_ptr_equal(made, MPI_COMM_NULL);
    assert_int_equal(MPI_Cart_shift(WORLD, 0, 1, &from, &to), MPI_ERR_TOPOLOGY);
    MPI_Topo_test(WORLD, &kind);
    assert_int_equal(kind, MPI_UNDEFINED);
    MPI_Cart_map(WORLD, RANKS(2, 3), (int[]){0, 7}, &to);
    assert_int_equal(to, rank < 6 ? rank : MPI_UNDEFINED);
    MPI_Cart_create(WORLD, RANKS(2, 3), (int[]){0, 7}, true, &made);
    if (rank == 6) {
        assert_ptr_equal(made, MPI_COMM_NULL);
        return;
    }
    MPI_Comm_dup(made, &grid);
    MPI_Comm_free(&made);
    MPI_Topo_test(grid, &kind);
    assert_int_equal(kind, MPI_CART);
    int row = rank / 3, column = rank % 3;
    MPI_Cart_get(grid, 2, dims, periods, coords);
    assert_true(dims[0] == 2 && dims[1] == 3 && !periods[0] && periods[1] == 1);
    assert_true(coords[0] == row && coords[1] == column);
    MPI_Cart_coords(grid, 5, 2, coords);
    assert_true(coords[0] == 1 && coords[1] == 2);
    MPI_Cart_rank(grid, (int[]){1, -5}, &to);
    assert_int_equal(to, 4);
    assert_int_equal(MPI_Cart_rank(grid, (int[]){2, 0}, &to), MPI_ERR_ARG);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    assert_true(from == (row ? column : MPI_PROC_NULL) && to == (row ? MPI_PROC_NULL : rank + 3));
    MPI_Cart_shift(grid, 1, INT_MIN, &from, &to);
    assert_true(from == 3 * row + (column + 2) % 3 && to == 3 * row + (column + 1) % 3);

    MPI_Cart_sub(grid, (int[]){1, 0}, &made);
    MPI_Cart_get(made, 1, dims, periods, coords);
    assert_true(dims[0] == 2 && coords[0] == row);
    expect_comm(made, RANKS(column, column + 3));
    MPI_Cart_sub(grid, (int[]){0, 0}, &made);
    MPI_Cartdim_get(made, &kind);
    assert_int_equal(kind, 0);
    expect_comm(made, RANKS(rank));
}

MPI_TEST(balanced_dimensions)
{
    static const struct {
        int cells, count, given[5], wanted[5];
    } cases[] = {
        {1, 2, {0}, {1, 1}},
        {7, 2, {0}, {7, 1}},
        {72, 2, {0}, {9, 8}},
        {6, 3, {0, 3, 0}, {2, 3, 1}},
        {360, 3, {0}, {10, 6, 6}},
        {98784, 5, {0}, {14, 14, 9, 8, 7}},
        {INT_MAX, 3, {0}, {INT_MAX, 1, 1}},
        {1 << 30, 4, {0}, {256, 256, 128, 128}},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int dims[40] = {cases[i].given[0], cases[i].given[1]};
        MPI_Dims_create(cases[i].cells, cases[i].count, dims);
        assert_memory_equal(dims, cases[i].wanted, sizeof cases[i].wanted);
    }
    for (int cells = 1; cells <= 500; cells++) {
        int dims[3] = {0}, spread = cells;
        for (int a = 1; a <= cells; a++)
            for (int b = 1; b <= a && cells % a == 0; b++)
                if (cells / a % b == 0 && cells / a / b <= b && a - cells / a / b < spread)
                    spread = a - cells / a / b;
        MPI_Dims_create(cells, 3, dims);
        assert_true(dims[0] * dims[1] * dims[2] == cells && dims[0] - dims[2] == spread);
        assert_in_range(dims[1], dims[2], dims[0]);
    }
    /* The int with the most divisors. */
    for (int count = 1; count <= 40; count++) {
        int dims[40] = {0}, cells = 1;
        MPI_Dims_create(2095133040, count, dims);
        for (int i = 0; i < count; i++)
            cells *= dims[i];
        assert_int_equal(cells, 2095133040);
    }
    return_errors();
    assert_int_equal(MPI_Dims_create(7, 2, (int[]){0, 3}), MPI_ERR_DIMS);
    assert_int_equal(MPI_Dims_create(12, 2, (int[]){2, 3}), MPI_ERR_DIMS);
    assert_int_equal(MPI_Dims_create(0, 1, (int[]){0}), MPI_ERR_ARG);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(groups), .ranks = 5},
        {MPI_SCENARIO(constructors), .ranks = 5},
        {MPI_SCENARIO(copies), .ranks = 3},
        {MPI_SCENARIO(persistent_requests_outlive_their_communicator), .ranks = 2},
        {MPI_SCENARIO(intercommunicators), .ranks = 5},
        {MPI_SCENARIO(grids), .ranks = 7},
        {MPI_SCENARIO(balanced_dimensions), .ranks = 1},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
