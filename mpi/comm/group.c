#include "mpi/comm/group.h"

#include <stdlib.h>
#include <string.h>

enum { GROUP_MAGIC = 0x47727570 };

static const struct om_ranks empty = {GROUP_MAGIC};

int om_ranks_get(MPI_Group handle, const struct om_ranks **ranks)
{
    int error = om_check_running();
    if (error)
        return error;
    *ranks = handle == MPI_GROUP_EMPTY ? &empty : (const struct om_ranks *)handle;
    if (om_is_object(*ranks) && (*ranks)->magic == GROUP_MAGIC)
        return 0;
    return OM_FAIL(MPI_ERR_GROUP, "the group is %s",
                   handle == MPI_GROUP_NULL ? "MPI_GROUP_NULL" : "freed, or was never made");
}

/* An empty list with room for this many. */
static struct om_ranks *allocate(size_t room, MPI_Session session)
{
    struct om_ranks *ranks = malloc(sizeof *ranks + room * sizeof(int));
    if (ranks)
        *ranks = (struct om_ranks){GROUP_MAGIC, .session = session};
    return ranks;
}

/* Gives a list to the program, unless there was an error. */
static int hand_over(struct om_ranks *ranks, int error, MPI_Group *handle)
{
    if (!error && !(error = OM_CHECK_POINTER(handle)))
        *handle = ranks->size > 0 ? (MPI_Group)ranks : MPI_GROUP_EMPTY;
    if (error || ranks->size == 0)
        free(ranks);
    return error;
}

struct om_ranks *om_ranks_of(const struct om_comm *comm, bool remote)
{
    int size = remote ? comm->peer_count : comm->size;
    struct om_ranks *ranks = allocate((size_t)size, comm->session);
    for (int i = 0; ranks && i < size; i++)
        ranks->job_ranks[ranks->size++] = remote ? onward_group_remote_job_rank(comm->group, i)
                                                 : onward_group_job_rank(comm->group, i);
    return ranks;
}

int *om_ranks_index(const struct om_ranks *ranks)
{
    int *index = calloc((size_t)om_comm_world.size, sizeof *index);
    for (int i = 0; index && i < om_comm_world.size; i++)
        index[i] = MPI_UNDEFINED;
    for (int i = 0; index && i < ranks->size; i++)
        index[ranks->job_ranks[i]] = i;
    return index;
}

int om_ranks_own(const struct om_ranks *ranks)
{
    for (int i = 0; i < ranks->size; i++)
        if (ranks->job_ranks[i] == om_comm_world.rank)
            return i;
    return MPI_UNDEFINED;
}

int om_ranks_compare(const struct om_ranks *a, const struct om_ranks *b, int *result)
{
    int *in_b = om_ranks_index(b);
    if (!in_b)
        return om_no_memory();
    *result = a->size == b->size ? MPI_IDENT : MPI_UNEQUAL;
    for (int i = 0; i < a->size && *result != MPI_UNEQUAL; i++)
        if (in_b[a->job_ranks[i]] != i)
            *result = in_b[a->job_ranks[i]] == MPI_UNDEFINED ? MPI_UNEQUAL : MPI_SIMILAR;
    free(in_b);
    return 0;
}

static int group_of(MPI_Comm handle, bool remote, MPI_Group *group)
{
    struct om_comm *comm;
    int error = remote ? om_comm_get_kind(handle, true, &comm) : om_comm_get(handle, &comm);
    if (error)
        return error;
    struct om_ranks *ranks = om_ranks_of(comm, remote);
    return ranks ? hand_over(ranks, 0, group) : om_no_memory();
}

int PMPI_Comm_group(MPI_Comm comm, MPI_Group *group)
{
    return om_raise(comm, __func__, group_of(comm, false, group));
}

int PMPI_Comm_remote_group(MPI_Comm comm, MPI_Group *group)
{
    return om_raise(comm, __func__, group_of(comm, true, group));
}

int PMPI_Group_free(MPI_Group *group)
{
    const struct om_ranks *ranks;
    int error = OM_CHECK_POINTER(group);
    if (error || (error = om_ranks_get(*group, &ranks)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    if (om_is_object(*group)) {
        *(volatile int *)*group = 0; /* the magic; the compiler would drop a plain store */
        free(*group);
    }
    *group = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}

int PMPI_Group_size(MPI_Group group, int *size)
{
    const struct om_ranks *ranks;
    int error = om_ranks_get(group, &ranks);
    if (!error && !(error = OM_CHECK_POINTER(size)))
        *size = ranks->size;
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Group_rank(MPI_Group group, int *rank)
{
    const struct om_ranks *ranks;
    int error = om_ranks_get(group, &ranks);
    if (!error && !(error = OM_CHECK_POINTER(rank)))
        *rank = om_ranks_own(ranks);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Group_compare(MPI_Group group1, MPI_Group group2, int *result)
{
    const struct om_ranks *a, *b;
    int error = om_ranks_get(group1, &a);
    if (!error && !(error = om_ranks_get(group2, &b)) && !(error = OM_CHECK_POINTER(result)))
        error = om_ranks_compare(a, b, result);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

static int check_array(int count, const void *array)
{
    if (count < 0)
        return OM_FAIL(MPI_ERR_ARG, "the number of ranks or ranges is negative: %d", count);
    return count == 0 || array ? 0 : OM_FAIL(MPI_ERR_ARG, "an array of ranks or ranges is NULL");
}

static int check_rank(const struct om_ranks *ranks, int64_t rank)
{
    if (rank >= 0 && rank < ranks->size)
        return 0;
    return OM_FAIL(MPI_ERR_RANK, "there is no rank %jd in a group of %d", (intmax_t)rank,
                   ranks->size);
}

int PMPI_Group_translate_ranks(MPI_Group group1, int n, const int ranks1[], MPI_Group group2,
                               int ranks2[])
{
    const struct om_ranks *from, *to;
    int error = om_ranks_get(group1, &from);
    if (error || (error = om_ranks_get(group2, &to)) || (error = check_array(n, ranks1)) ||
        (error = check_array(n, ranks2)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    int *index = om_ranks_index(to);
    error = index ? 0 : om_no_memory();
    for (int i = 0; i < n && !error; i++) {
        if (ranks1[i] == MPI_PROC_NULL)
            ranks2[i] = MPI_PROC_NULL;
        else if (!(error = check_rank(from, ranks1[i])))
            ranks2[i] = index[from->job_ranks[ranks1[i]]];
    }
    free(index);
    return om_raise(MPI_COMM_NULL, __func__, error);
}

/* Appends the ranks of `from` that are in `other`, or those that are not. */
static int append_filtered(struct om_ranks *to, const struct om_ranks *from,
                           const struct om_ranks *other, bool present)
{
    int *index = om_ranks_index(other);
    if (!index)
        return om_no_memory();
    for (int i = 0; i < from->size; i++)
        if ((index[from->job_ranks[i]] != MPI_UNDEFINED) == present)
            to->job_ranks[to->size++] = from->job_ranks[i];
    free(index);
    return 0;
}

enum set_operation { UNION, INTERSECTION, DIFFERENCE };

static int combine(enum set_operation operation, MPI_Group group1, MPI_Group group2,
                   MPI_Group *made)
{
    const struct om_ranks *a, *b;
    int error = om_ranks_get(group1, &a);
    if (error || (error = om_ranks_get(group2, &b)))
        return error;
    struct om_ranks *ranks = allocate((size_t)a->size + (operation == UNION ? (size_t)b->size : 0),
                                      a->size ? a->session : b->session);
    if (!ranks)
        return om_no_memory();
    if (operation != UNION)
        return hand_over(ranks, append_filtered(ranks, a, b, operation == INTERSECTION), made);
    ranks->size = a->size;
    memcpy(ranks->job_ranks, a->job_ranks, (size_t)a->size * sizeof(int));
    return hand_over(ranks, append_filtered(ranks, b, a, false), made);
}

int PMPI_Group_union(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__, combine(UNION, group1, group2, newgroup));
}

int PMPI_Group_intersection(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__, combine(INTERSECTION, group1, group2, newgroup));
}

int PMPI_Group_difference(MPI_Group group1, MPI_Group group2, MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__, combine(DIFFERENCE, group1, group2, newgroup));
}

/* Appends the ranks of a range of `from`: first, last and stride. Marks each as `taken`. */
static int append_range(struct om_ranks *to, const struct om_ranks *from, const int range[3],
                        bool *taken)
{
    int64_t first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? last < first : last > first))
        return OM_FAIL(MPI_ERR_ARG, "a stride of %d does not lead from rank %d to rank %d",
                       range[2], range[0], range[1]);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
        int error = check_rank(from, rank);
        if (error)
            return error;
        if (taken[rank])
            return OM_FAIL(MPI_ERR_RANK, "rank %d is given twice", (int)rank);
        taken[rank] = true;
        to->job_ranks[to->size++] = from->job_ranks[rank];
    }
    return 0;
}

/* `numbers` are `count` ranks, or as many ranges. */
static int select_ranks(MPI_Group group, int count, const int *numbers, bool ranges, bool exclude,
                        MPI_Group *made)
{
    const struct om_ranks *from;
    int error = om_ranks_get(group, &from);
    if (error || (error = check_array(count, numbers)))
        return error;
    struct om_ranks *ranks = allocate((size_t)from->size, from->session);
    bool *taken = calloc((size_t)from->size + 1, sizeof *taken);
    error = ranks && taken ? 0 : om_no_memory();
    for (size_t i = 0; i < (size_t)count && !error; i++)
        error = append_range(ranks, from,
                             ranges ? &numbers[3 * i] : (int[]){numbers[i], numbers[i], 1}, taken);
    if (!error && exclude) {
        ranks->size = 0;
        for (int i = 0; i < from->size; i++)
            if (!taken[i])
                ranks->job_ranks[ranks->size++] = from->job_ranks[i];
    }
    free(taken);
    return hand_over(ranks, error, made);
}

int PMPI_Group_incl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__, select_ranks(group, n, ranks, false, false, newgroup));
}

int PMPI_Group_excl(MPI_Group group, int n, const int ranks[], MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__, select_ranks(group, n, ranks, false, true, newgroup));
}

int PMPI_Group_range_incl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    select_ranks(group, n, (const int *)ranges, true, false, newgroup));
}

int PMPI_Group_range_excl(MPI_Group group, int n, int ranges[][3], MPI_Group *newgroup)
{
    return om_raise(MPI_COMM_NULL, __func__,
                    select_ranks(group, n, (const int *)ranges, true, true, newgroup));
}
