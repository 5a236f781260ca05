/* Cartesian topologies. The last coordinate changes fastest. */
#include "mpi/comm/topology.h"

#include <stdlib.h>

struct grid {
    struct om_topology topology;
    int dimensions;
    struct axis {
        int size;
        bool periodic;
    } axes[];
};

/* With room for so many dimensions, and none yet. */
static struct grid *new_grid(int room)
{
    return om_topology_new(MPI_CART, sizeof(struct grid) + (size_t)room * sizeof(struct axis));
}

static const struct grid *grid_of(const struct om_comm *comm)
{
    return (const struct grid *)comm->topology;
}

/* Sets *cells to the size of a grid that fits in the communicator. */
static int check_shape(const struct om_comm *comm, int ndims, const int dims[], const int periods[],
                       int *cells)
{
    if (ndims < 0)
        return OM_FAIL(MPI_ERR_DIMS, "the number of dimensions is negative: %d", ndims);
    if (ndims > 0 && (!dims || !periods))
        return OM_FAIL(MPI_ERR_ARG, "the array of dimensions or of periods is NULL");
    *cells = 1;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] <= 0)
            return OM_FAIL(MPI_ERR_DIMS, "dimension %d has size %d; give 1 or more", i, dims[i]);
        if (dims[i] > comm->size / *cells)
            return OM_FAIL(MPI_ERR_ARG, "the grid has more cells than the communicator's %d ranks",
                           comm->size);
        *cells *= dims[i];
    }
    return 0;
}

/* A coordinate on the grid; negative if it is beyond an end that does not wrap around. */
static int wrap(struct axis axis, int64_t coordinate)
{
    if (axis.periodic)
        return (int)((coordinate % axis.size + axis.size) % axis.size);
    return coordinate >= 0 && coordinate < axis.size ? (int)coordinate : -1;
}

static int neighbour(const struct grid *grid, int rank, int direction, int64_t distance)
{
    int stride = 1;
    for (int i = direction + 1; i < grid->dimensions; i++)
        stride *= grid->axes[i].size;
    struct axis axis = grid->axes[direction];
    int here = rank / stride % axis.size, there = wrap(axis, here + distance);
    return there < 0 ? MPI_PROC_NULL : rank + (there - here) * stride;
}

/* om_topology_create() for a grid in which this will be `rank`. */
static int split_into(const struct om_comm *comm, int colour, struct grid *grid, int rank,
                      MPI_Comm *made)
{
    int count = grid ? 2 * grid->dimensions : 0,
        *ranks = malloc((size_t)(count + 1) * sizeof *ranks);
    for (int i = 0; ranks && i < count; i++)
        ranks[i] = neighbour(grid, rank, i / 2, i % 2 ? 1 : -1);
    if (!ranks) {
        free(grid);
        grid = NULL;
    }
    int error =
        om_topology_create(comm, colour, (struct om_topology *)grid,
                           &(struct onward_neighbours){count, count, ranks, ranks, true}, made);
    free(ranks);
    return error;
}

int PMPI_Cart_create(MPI_Comm comm_old, int ndims, const int dims[], const int periods[],
                     int reorder, MPI_Comm *comm_cart)
{
    (void)reorder;
    struct om_comm *comm;
    int cells, error = om_comm_get_kind(comm_old, false, &comm);
    if (error || (error = OM_CHECK_POINTER(comm_cart)))
        return om_raise(comm_old, __func__, error);
    *comm_cart = MPI_COMM_NULL;
    if ((error = check_shape(comm, ndims, dims, periods, &cells)))
        return om_raise(comm_old, __func__, error);
    struct grid *grid = new_grid(ndims);
    for (int i = 0; grid && i < ndims; i++)
        grid->axes[grid->dimensions++] = (struct axis){dims[i], periods[i]};
    return om_raise(
        comm_old, __func__,
        split_into(comm, comm->rank < cells ? 0 : MPI_UNDEFINED, grid, comm->rank, comm_cart));
}

int PMPI_Cart_map(MPI_Comm comm, int ndims, const int dims[], const int periods[], int *newrank)
{
    struct om_comm *self;
    int cells, error = om_comm_get_kind(comm, false, &self);
    if (!error && !(error = check_shape(self, ndims, dims, periods, &cells)) &&
        !(error = OM_CHECK_POINTER(newrank)))
        *newrank = self->rank < cells ? self->rank : MPI_UNDEFINED;
    return om_raise(comm, __func__, error);
}

/* For an array that has, or gets, an entry for each dimension. */
static int check_array(const struct grid *grid, const int *array, int room)
{
    if (room < grid->dimensions)
        return OM_FAIL(MPI_ERR_ARG, "the grid has %d dimensions, but the arrays have room for %d",
                       grid->dimensions, room);
    return array || grid->dimensions == 0 ? 0 : OM_FAIL(MPI_ERR_ARG, "an array is NULL");
}

static void find_coordinates(const struct grid *grid, int rank, int coords[])
{
    for (int i = grid->dimensions; i-- > 0; rank /= grid->axes[i].size)
        coords[i] = rank % grid->axes[i].size;
}

int PMPI_Cartdim_get(MPI_Comm comm, int *ndims)
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_CART, &self);
    if (!error && !(error = OM_CHECK_POINTER(ndims)))
        *ndims = grid_of(self)->dimensions;
    return om_raise(comm, __func__, error);
}

int PMPI_Cart_get(MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[])
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_CART, &self);
    if (error || (error = check_array(grid_of(self), dims, maxdims)) ||
        (error = check_array(grid_of(self), periods, maxdims)) ||
        (error = check_array(grid_of(self), coords, maxdims)))
        return om_raise(comm, __func__, error);
    for (int i = 0; i < grid_of(self)->dimensions; i++) {
        dims[i] = grid_of(self)->axes[i].size;
        periods[i] = grid_of(self)->axes[i].periodic;
    }
    find_coordinates(grid_of(self), self->rank, coords);
    return MPI_SUCCESS;
}

int PMPI_Cart_coords(MPI_Comm comm, int rank, int maxdims, int coords[])
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_CART, &self);
    if (!error && (rank < 0 || rank >= self->size))
        error = OM_FAIL(MPI_ERR_RANK, "there is no rank %d in a grid of %d", rank, self->size);
    if (!error && !(error = check_array(grid_of(self), coords, maxdims)))
        find_coordinates(grid_of(self), rank, coords);
    return om_raise(comm, __func__, error);
}

static int find_rank(const struct grid *grid, const int coords[], int *rank)
{
    int found = 0;
    for (int i = 0; i < grid->dimensions; i++) {
        int coordinate = wrap(grid->axes[i], coords[i]);
        if (coordinate < 0)
            return OM_FAIL(MPI_ERR_ARG,
                           "coordinate %d is outside dimension %d, which has size %d and is not "
                           "periodic",
                           coords[i], i, grid->axes[i].size);
        found = found * grid->axes[i].size + coordinate;
    }
    *rank = found;
    return 0;
}

int PMPI_Cart_rank(MPI_Comm comm, const int coords[], int *rank)
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_CART, &self);
    if (!error && !(error = check_array(grid_of(self), coords, grid_of(self)->dimensions)) &&
        !(error = OM_CHECK_POINTER(rank)))
        error = find_rank(grid_of(self), coords, rank);
    return om_raise(comm, __func__, error);
}

int PMPI_Cart_shift(MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_CART, &self);
    if (!error && (direction < 0 || direction >= grid_of(self)->dimensions))
        error = OM_FAIL(MPI_ERR_ARG, "there is no direction %d in a grid of %d dimensions",
                        direction, grid_of(self)->dimensions);
    if (!error && !(error = OM_CHECK_POINTER(rank_source)) &&
        !(error = OM_CHECK_POINTER(rank_dest))) {
        *rank_source = neighbour(grid_of(self), self->rank, direction, -(int64_t)disp);
        *rank_dest = neighbour(grid_of(self), self->rank, direction, disp);
    }
    return om_raise(comm, __func__, error);
}

int PMPI_Cart_sub(MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm)
{
    struct om_comm *self;
    int error = om_topology_get(comm, MPI_CART, &self);
    if (error || (error = check_array(grid_of(self), remain_dims, grid_of(self)->dimensions)) ||
        (error = OM_CHECK_POINTER(newcomm)))
        return om_raise(comm, __func__, error);
    struct grid *grid = new_grid(grid_of(self)->dimensions);
    int colour = 0, rank = 0, stride = self->size;
    for (int i = 0; i < grid_of(self)->dimensions; i++) {
        struct axis axis = grid_of(self)->axes[i];
        stride /= axis.size;
        int *number = remain_dims[i] ? &rank : &colour;
        *number = *number * axis.size + self->rank / stride % axis.size;
        if (remain_dims[i] && grid)
            grid->axes[grid->dimensions++] = axis;
    }
    return om_raise(comm, __func__, split_into(self, colour, grid, rank, newcomm));
}
