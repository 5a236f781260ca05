/* What the generated wrappers call, in any dialect and language. Include it after those two. */
#ifndef OM_BINDING_H
#define OM_BINDING_H

#include "mpi/binding/scratch.h"
#include "mpi/entries.h"

#include <stdatomic.h>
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

/* Programs drain a long array with MPI_Waitany, mostly in order, and converting all of it for each
 * call would take quadratic time. So the request after the last one found is tried alone first. */
enum { SHORT_ARRAY = 16 };
static atomic_uint last_found; /* only a hint, so all arrays share it */

/* Whether that request is complete, or its test failed. */
static bool test_next(int count, int *theirs, int *index, MPI_Status *status, int *error)
{
    unsigned at = atomic_load_explicit(&last_found, memory_order_relaxed);
    MPI_Request request = MPI_REQUEST_NULL;
    for (int left = count; left && request == MPI_REQUEST_NULL; left--) {
        at = at + 1 < (unsigned)count ? at + 1 : 0;
        request = handle_in(theirs[at]);
    }
    *index = MPI_UNDEFINED;
    *error = om_entries.Testany(1, &request, index, &(int){0}, status);
    if (*index == MPI_UNDEFINED)
        return *error;
    requests_close(&theirs[at], &(void *){request}, 1);
    *index = (int)at;
    return true;
}

static int any(bool wait, int count, int *theirs, int *index, int *flag, MPI_Status *status)
{
    int error;
    if (count > SHORT_ARRAY && theirs && index && flag &&
        test_next(count, theirs, index, status, &error)) {
        *flag = *index != MPI_UNDEFINED;
    } else {
        struct scratch scratch;
        scratch_init(&scratch);
        void *ours = handles_in(&scratch, theirs, count);
        error = wait ? om_entries.Waitany(count, ours, index, status)
                     : om_entries.Testany(count, ours, index, flag, status);
        if (ours && index && *index >= 0 && *index < count)
            requests_close(&theirs[*index], (void **)ours + *index, 1);
        scratch_fini(&scratch);
    }
    if (count > SHORT_ARRAY && index && *index >= 0)
        atomic_store_explicit(&last_found, (unsigned)*index, memory_order_relaxed);
    return error;
}

static int wait_any(int count, int *theirs, int *index, MPI_Status *status)
{
    return any(true, count, theirs, index, &(int){0}, status);
}

static int test_any(int count, int *theirs, int *index, int *flag, MPI_Status *status)
{
    return any(false, count, theirs, index, flag, status);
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
