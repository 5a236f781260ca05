/* What the generated wrappers call, in any dialect and language. Include it after those two. */
#ifndef OM_BINDING_H
#define OM_BINDING_H

#include "mpi/binding/scratch.h"
#include "mpi/entries.h"

#include <string.h>

/* Exports a static function as `profiled`, and as a weak `symbol` that a profiler may replace.
 * The C names are others, as mpi.h may have declared those with the standard ABI's types. */
#define EXPORT(function, symbol, profiled) \
    OM_SHARED extern __typeof__(function) export_##profiled __asm__(#profiled) \
        __attribute__((alias(#function))); \
    OM_SHARED extern __typeof__(function) export_##symbol __asm__(#symbol) \
        __attribute__((weak, alias(#function)))

#if __GNUC__ >= 9 && !defined __clang__
#pragma GCC diagnostic ignored "-Wmissing-attributes" /* an alias need not be cold */
#endif

/* Arrays. An x_in() converts the program's; an x_open() makes room for results, which x_close()
 * hands over. NULL stays NULL, for the standard call to judge. */

static void *handles_in(struct scratch *scratch, const int *theirs, MPI_Count count)
{
    void **ours = theirs ? scratch_take(scratch, count, sizeof *ours) : NULL;
    for (MPI_Count i = 0; ours && i < count; i++)
        ours[i] = handle_in(theirs[i]);
    return ours;
}

static void *handles_open(struct scratch *scratch, const int *theirs, MPI_Count count)
{
    void **ours = theirs ? scratch_take(scratch, count, sizeof *ours) : NULL;
    for (MPI_Count i = 0; ours && i < count; i++)
        ours[i] = NULL;
    return ours;
}

static void handles_close(int *theirs, void *const *ours, MPI_Count count)
{
    for (MPI_Count i = 0; ours && i < count; i++)
        if (ours[i])
            theirs[i] = handle_out(ours[i]);
}

/* A request that is tested, awaited or started either stays the same or becomes null. */
static void requests_close(int *theirs, void *const *ours, int count)
{
    for (int i = 0; ours && i < count; i++)
        if (ours[i] == MPI_REQUEST_NULL)
            theirs[i] = handle_out(MPI_REQUEST_NULL);
}

static int *ints_in(struct scratch *scratch, const int *theirs, int count, int (*convert)(int))
{
    int *ours = theirs ? scratch_take(scratch, count, sizeof *ours) : NULL;
    for (int i = 0; ours && i < count; i++)
        ours[i] = convert(theirs[i]);
    return ours;
}

static int *ints_open(struct scratch *scratch, const int *theirs, int count)
{
    int *ours = theirs ? scratch_take(scratch, count, sizeof *ours) : NULL;
    for (int i = 0; ours && i < count; i++)
        ours[i] = UNSET;
    return ours;
}

static void ints_close(int *theirs, const int *ours, int count, int (*convert)(int))
{
    for (int i = 0; ours && i < count; i++)
        if (ours[i] != UNSET)
            theirs[i] = convert(ours[i]);
}

/* The lengths of the arrays of datatypes in MPI_Alltoallw and MPI_Neighbor_alltoallw. */

static int count_peers(MPI_Comm comm)
{
    int inter, count = 0;
    if (om_entries.Comm_test_inter(comm, &inter) == MPI_SUCCESS)
        (inter ? om_entries.Comm_remote_size : om_entries.Comm_size)(comm, &count);
    return count;
}

static int count_neighbours(MPI_Comm comm, bool outgoing)
{
    int topology = MPI_UNDEFINED, in = 0, out = 0, other;
    om_entries.Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        om_entries.Cartdim_get(comm, &in);
        return 2 * in;
    }
    if (topology == MPI_GRAPH) {
        om_entries.Comm_rank(comm, &other);
        om_entries.Graph_neighbors_count(comm, other, &in);
        return in;
    }
    if (topology == MPI_DIST_GRAPH)
        om_entries.Dist_graph_neighbors_count(comm, &in, &out, &other);
    return outgoing ? out : in;
}

static int status_copy(const int *from, int *to)
{
    if (!from || !to)
        return om_entries.Status_f2c(NULL, NULL); /* which raises the error */
    memmove(to, from, STATUS_SIZE * sizeof *to);
    return MPI_SUCCESS;
}

/* Datatypes */

/* The integers of a subarray end with its order, and a darray's with its distributions, their
 * arguments, the grid and the order. */
static void contents_out(MPI_Datatype type, int *integers)
{
    MPI_Count count, other;
    int combiner;
    om_entries.Type_get_envelope_c(type, &count, &other, &other, &other, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[count - 1];
    *order = order_out(*order);
    if (combiner == MPI_COMBINER_DARRAY) {
        int dimensions = integers[2], *dargs = order - 2 * (ptrdiff_t)dimensions;
        ints_close(dargs, dargs, dimensions, darg_out);
        ints_close(dargs - dimensions, dargs - dimensions, dimensions, distribution_out);
    }
}

static int type_extent(MPI_Datatype type, MPI_Aint *extent)
{
    return om_entries.Type_get_extent(type, &(MPI_Aint){0}, extent);
}

static int type_lb(MPI_Datatype type, MPI_Aint *lb)
{
    return om_entries.Type_get_extent(type, lb, &(MPI_Aint){0});
}

static int type_ub(MPI_Datatype type, MPI_Aint *ub)
{
    MPI_Aint lb;
    int error = om_entries.Type_get_extent(type, &lb, ub);
    if (!error)
        *ub += lb;
    return error;
}

/* Attributes */

static int set_attribute(const char *call, enum om_kind kind, enum om_form form, void *owner,
                         int key, void *value)
{
    return om_attribute_set(call, kind, owner, key, form, value);
}

/* The predefined attributes whose values are constants. */
static int (*attribute_converter(int key))(int)
{
    return key == MPI_HOST || key == MPI_IO ? rank_out
           : key == MPI_LASTUSEDCODE        ? error_out
           : key == MPI_WIN_CREATE_FLAVOR   ? flavor_out
           : key == MPI_WIN_MODEL           ? model_out
                                            : NULL;
}

static int get_attribute(const char *call, enum om_kind kind, enum om_form form, void *owner,
                         int key, void *place, int *flag)
{
    int (*convert)(int) = attribute_converter(key);
    void *value;
    int error = om_attribute_get(call, kind, owner, key, convert ? OM_INT : form,
                                 place ? &value : NULL, flag);
    if (error || !*flag || !place)
        return error;
    if (convert) {
        /* C is given an address that lasts. Each value of each key has its own, as windows differ
         * in their flavors, and the last code alone ever changes. */
        static _Atomic int kept[2 + 4 + 2 + 1];
        int ours = (int)(intptr_t)value, theirs = convert(ours);
        int slot = key == MPI_WIN_CREATE_FLAVOR ? 2 + ours - MPI_WIN_FLAVOR_CREATE
                   : key == MPI_WIN_MODEL       ? 6 + ours - MPI_WIN_UNIFIED
                   : key == MPI_LASTUSEDCODE    ? 8
                                                : key == MPI_IO;
        kept[slot] = theirs;
        value = form == OM_POINTER ? (void *)&kept[slot] : (void *)(intptr_t)theirs;
    }
    if (form == OM_INT)
        *(int *)place = (int)(intptr_t)value;
    else
        memcpy(place, &value, sizeof value);
    return MPI_SUCCESS;
}

/* Callbacks. The language's header knows how to call those that differ between C and Fortran. */

static void call_op(om_callback *function, void *in, void *inout, MPI_Count count,
                    MPI_Datatype type)
{
    ((void (*)(void *, void *, int *, int *))function)(in, inout, &(int){(int)count},
                                                       &(int){handle_out(type)});
}

static inline void call_large_op(om_callback *function, void *in, void *inout, MPI_Count count,
                                 MPI_Datatype type)
{
    ((void (*)(void *, void *, MPI_Count *, int *))function)(in, inout, &count,
                                                             &(int){handle_out(type)});
}

struct generalised {
    om_callback *query, *free, *cancel;
    void *state;
};

static int query_generalised(void *argument, MPI_Status *status)
{
    const struct generalised *own = argument;
    MPI_Status converted;
    int theirs[STATUS_SIZE] = {0};
    status_out(theirs, status);
    int error = own->query ? call_query(own->query, own->state, theirs) : MPI_SUCCESS;
    *status = *status_in(theirs, &converted);
    return error_in(error);
}

static int free_generalised(void *argument)
{
    struct generalised own = *(struct generalised *)argument;
    free(argument);
    return own.free ? error_in(call_free(own.free, own.state)) : MPI_SUCCESS;
}

static int cancel_generalised(void *argument, int complete)
{
    const struct generalised *own = argument;
    return own->cancel ? error_in(call_cancel(own->cancel, own->state, complete)) : MPI_SUCCESS;
}

static int start_generalised(om_callback *query, om_callback *release, om_callback *cancel,
                             void *state, MPI_Request *request)
{
    struct generalised *own = malloc(sizeof *own);
    if (!own)
        om_out_of_memory(sizeof *own);
    *own = (struct generalised){query, release, cancel, state};
    int error = om_entries.Grequest_start(query_generalised, free_generalised, cancel_generalised,
                                          own, request);
    if (error)
        free(own);
    return error;
}

#endif
