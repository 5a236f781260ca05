/* Cartesian topologies. Ranks keep their order, and the last coordinate changes fastest. */
#include "mpi/comm/comm.h"

#include <stdlib.h>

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

/* Takes over `grid`, which is NULL if memory ran out; other ranks still need this one to split. */
static int split_into(const struct om_comm *comm, int colour, struct om_grid *grid, MPI_Comm *made)
{
    onward_group *group = NULL;
    int error = onward_group_split(comm->group, colour, 0, &group);
    if (!error && grid)
        return om_comm_adopt(comm, group, grid, made);
    onward_group_free(group);
    free(grid);
    return error ? error : om_no_memory();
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
    struct om_grid *grid = calloc(1, om_grid_size(ndims));
    for (int i = 0; grid && i < ndims; i++)
        grid->axes[grid->dimensions++] = (struct om_axis){dims[i], periods[i]};
    return om_raise(comm_old, __func__,
                    split_into(comm, comm->rank < cells ? 0 : MPI_UNDEFINED, grid, comm_cart));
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

int PMPI_Topo_test(MPI_Comm comm, int *status)
{
    struct om_comm *self;
    int error = om_comm_get(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(status)))
        *status = self->grid ? MPI_CART : MPI_UNDEFINED;
    return om_raise(comm, __func__, error);
}

static int get_cartesian(MPI_Comm handle, struct om_comm **comm)
{
    int error = om_comm_get(handle, comm);
    if (!error && !(*comm)->grid)
        return OM_FAIL(MPI_ERR_TOPOLOGY,
                       "the communicator has no Cartesian topology; MPI_Cart_create makes one");
    return error;
}

/* For an array that has, or gets, an entry for each dimension. */
static int check_array(const struct om_grid *grid, const int *array, int room)
{
    if (room < grid->dimensions)
        return OM_FAIL(MPI_ERR_ARG, "the grid has %d dimensions, but the arrays have room for %d",
                       grid->dimensions, room);
    return array || grid->dimensions == 0 ? 0 : OM_FAIL(MPI_ERR_ARG, "an array is NULL");
}

static void find_coordinates(const struct om_grid *grid, int rank, int coords[])
{
    for (int i = grid->dimensions; i-- > 0; rank /= grid->axes[i].size)
        coords[i] = rank % grid->axes[i].size;
}

/* A coordinate on the grid; negative if it is beyond an end that does not wrap around. */
static int wrap(struct om_axis axis, int64_t coordinate)
{
    if (axis.periodic)
        return (int)((coordinate % axis.size + axis.size) % axis.size);
    return coordinate >= 0 && coordinate < axis.size ? (int)coordinate : -1;
}

int PMPI_Cartdim_get(MPI_Comm comm, int *ndims)
{
    struct om_comm *self;
    int error = get_cartesian(comm, &self);
    if (!error && !(error = OM_CHECK_POINTER(ndims)))
        *ndims = self->grid->dimensions;
    return om_raise(comm, __func__, error);
}

int PMPI_Cart_get(MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[])
{
    struct om_comm *self;
    int error = get_cartesian(comm, &self);
    if (error || (error = check_array(self->grid, dims, maxdims)) ||
        (error = check_array(self->grid, periods, maxdims)) ||
        (error = check_array(self->grid, coords, maxdims)))
        return om_raise(comm, __func__, error);
    for (int i = 0; i < self->grid->dimensions; i++) {
        dims[i] = self->grid->axes[i].size;
        periods[i] = self->grid->axes[i].periodic;
    }
    find_coordinates(self->grid, self->rank, coords);
    return MPI_SUCCESS;
}

int PMPI_Cart_coords(MPI_Comm comm, int rank, int maxdims, int coords[])
{
    struct om_comm *self;
    int error = get_cartesian(comm, &self);
    if (!error && (rank < 0 || rank >= self->size))
        error = OM_FAIL(MPI_ERR_RANK, "there is no rank %d in a grid of %d", rank, self->size);
    if (!error && !(error = check_array(self->grid, coords, maxdims)))
        find_coordinates(self->grid, rank, coords);
    return om_raise(comm, __func__, error);
}

static int find_rank(const struct om_grid *grid, const int coords[], int *rank)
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
    int error = get_cartesian(comm, &self);
    if (!error && !(error = check_array(self->grid, coords, self->grid->dimensions)) &&
        !(error = OM_CHECK_POINTER(rank)))
        error = find_rank(self->grid, coords, rank);
    return om_raise(comm, __func__, error);
}

static int neighbour(const struct om_comm *comm, int direction, int64_t distance)
{
    int stride = 1;
    for (int i = direction + 1; i < comm->grid->dimensions; i++)
        stride *= comm->grid->axes[i].size;
    struct om_axis axis = comm->grid->axes[direction];
    int here = comm->rank / stride % axis.size, there = wrap(axis, here + distance);
    return there < 0 ? MPI_PROC_NULL : comm->rank + (there - here) * stride;
}

int PMPI_Cart_shift(MPI_Comm comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    struct om_comm *self;
    int error = get_cartesian(comm, &self);
    if (!error && (direction < 0 || direction >= self->grid->dimensions))
        error = OM_FAIL(MPI_ERR_ARG, "there is no direction %d in a grid of %d dimensions",
                        direction, self->grid->dimensions);
    if (!error && !(error = OM_CHECK_POINTER(rank_source)) &&
        !(error = OM_CHECK_POINTER(rank_dest))) {
        *rank_source = neighbour(self, direction, -(int64_t)disp);
        *rank_dest = neighbour(self, direction, disp);
    }
    return om_raise(comm, __func__, error);
}

int PMPI_Cart_sub(MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm)
{
    struct om_comm *self;
    int error = get_cartesian(comm, &self);
    if (error || (error = check_array(self->grid, remain_dims, self->grid->dimensions)) ||
        (error = OM_CHECK_POINTER(newcomm)))
        return om_raise(comm, __func__, error);
    struct om_grid *grid = calloc(1, om_grid_size(self->grid->dimensions));
    int colour = 0, stride = self->size;
    for (int i = 0; i < self->grid->dimensions; i++) {
        struct om_axis axis = self->grid->axes[i];
        stride /= axis.size;
        if (!remain_dims[i])
            colour = colour * axis.size + self->rank / stride % axis.size;
        else if (grid)
            grid->axes[grid->dimensions++] = axis;
    }
    return om_raise(comm, __func__, split_into(self, colour, grid, newcomm));
}
