/* Every test and wait. Onward waits for the inner requests; then each handle is concluded. */
#include "mpi/comm/comm.h"
#include "mpi/message/request.h"

#include <stdatomic.h>
#include <stdlib.h>

enum patience { WAIT, TEST, PEEK };

/* The first request that failed. */
struct failure {
    int error;
    MPI_Comm comm;
    MPI_File file;
};

static inline int raise_failure(const struct failure *failure, const char *call)
{
    return failure->file ? om_raise_on(OM_FILE, failure->file, call, failure->error)
                         : om_raise(failure->comm, call, failure->error);
}

static void set_empty(MPI_Status *status)
{
    om_status_set(status, OM_EMPTY_RESULT);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

static MPI_Status *status_at(MPI_Status *statuses, size_t i)
{
    return statuses ? &statuses[i] : NULL;
}

int om_check_requests(int count, const MPI_Request *requests)
{
    if (!om_context)
        return om_check_running();
    if (count < 0)
        return OM_FAIL(MPI_ERR_COUNT, "the count is negative: %d", count);
    if (count && !requests)
        return OM_FAIL(MPI_ERR_REQUEST, "the pointer to the request is NULL");
    for (int i = 0; i < count; i++)
        if (!om_is_object(requests[i]) && requests[i] != MPI_REQUEST_NULL)
            return OM_FAIL(MPI_ERR_REQUEST,
                           "request %d was never made; MPI_REQUEST_NULL, not 0, stands for none",
                           i);
    return 0;
}

/* With `consume`, Onward has freed the inner request, and the handle ends too. */
static int conclude_slowly(MPI_Request *handle, const struct onward_result *result, bool consume,
                           MPI_Status *status, struct failure *failure)
{
    struct om_request *own = om_request_peek(*handle);
    MPI_Comm comm = own ? own->comm : MPI_COMM_NULL;
    MPI_File file = own ? own->file : NULL;
    int error = result->status == ONWARD_ERR_CANCELLED ? 0 : result->status;
    if (error && !own)
        comm = om_comm_with_id(result->group_id);
    if (own && own->kind->query)
        error = own->kind->query(own, error, status);
    if (consume && own)
        own->inner = NULL;
    if (consume && !(own && own->kind->start)) {
        *handle = MPI_REQUEST_NULL;
        int late = own ? own->kind->free(own) : 0;
        error = error ? error : late;
    }
    if (error && !failure->error)
        *failure = (struct failure){error, comm, file};
    return error;
}

static inline int conclude(MPI_Request *handle, const struct onward_result *result, bool consume,
                           MPI_Status *status, struct failure *failure)
{
    om_status_set(status, result);
    if (!OM_LIKELY(consume && result->status == 0 && om_request_is_plain(*handle)))
        return conclude_slowly(handle, result, consume, status, failure);
    *handle = MPI_REQUEST_NULL;
    return 0;
}

int om_check_may_block(void)
{
    return om_context && onward_in_callback(om_context)
               ? onward_fail(ONWARD_ERR_IN_CALLBACK, "a callback may not block: use the call's "
                                                     "non-blocking form, and a continuation")
               : 0;
}

int om_request_wait(onward_request *request, MPI_Status *status)
{
    struct onward_result result = *OM_EMPTY_RESULT;
    int error = onward_finish(request, &result);
    om_status_set(status, &result);
    return error;
}

/* What follows onward_test() or onward_wait(), which returned `error` and left `inner`. */
static inline int conclude_one(const char *call, MPI_Request *handle, const onward_request *inner,
                               int error, const struct onward_result *result, MPI_Status *status)
{
    struct failure failure = {inner ? error : 0, MPI_COMM_NULL};
    if (!inner)
        conclude(handle, result, true, status, &failure);
    return raise_failure(&failure, call);
}

/* Poll functions, which are callbacks, wait for requests that they know to be complete. */
static inline int wait_inner(onward_request **inner, struct onward_result *result)
{
    int error = onward_wait(inner, result);
    bool refused = error == ONWARD_ERR_IN_CALLBACK && *inner;
    return refused && onward_request_peek(*inner, NULL) ? onward_test(inner, result) : error;
}

/* One request of any kind, which may be null, inactive or no request at all. */
__attribute__((noinline)) static int one(const char *call, enum patience patience,
                                         MPI_Request *request, int *flag, MPI_Status *status)
{
    int error = om_check_requests(1, request);
    if (error || (error = OM_CHECK_POINTER(flag)))
        return om_raise(MPI_COMM_NULL, call, error);
    MPI_Request attended = om_request_is_attended(*request) ? *request : MPI_REQUEST_NULL;
    error = om_request_attend(attended, patience == WAIT ? OM_WAIT_BEGINS : OM_TEST_BEGINS);
    onward_request *inner = om_request_inner(*request);
    struct failure failure = {error, MPI_COMM_NULL};
    struct onward_result result;
    if (!inner) {
        set_empty(status);
    } else if (!error) {
        error = patience == WAIT ? wait_inner(&inner, &result) : onward_test(&inner, &result);
        if (!inner)
            conclude(request, &result, true, status, &failure);
        else if (error != ONWARD_AGAIN)
            failure.error = error;
    }
    *flag = !inner;
    om_request_attend(attended, patience == WAIT ? OM_WAIT_ENDS : OM_TEST_ENDS);
    return raise_failure(&failure, call);
}

int om_conclude(const char *call, MPI_Request *request, MPI_Status *status)
{
    return one(call, TEST, request, &(int){0}, status);
}

int PMPI_Wait(MPI_Request *request, MPI_Status *status)
{
    if (!OM_LIKELY(request) || !OM_LIKELY(om_context) || !OM_LIKELY(om_request_is_plain(*request)))
        return one(__func__, WAIT, request, &(int){0}, status);
    struct onward_result result;
    onward_request *inner = (onward_request *)*request;
    int error = wait_inner(&inner, &result);
    return conclude_one(__func__, request, inner, error, &result, status);
}

/* In memory, so that a test which finds nothing has no registers to save. */
struct test {
    onward_request *inner;
    MPI_Request *request;
    int *flag;
    MPI_Status *status;
    struct onward_result result;
};

__attribute__((noinline)) static int conclude_test(const char *call, const struct test *test,
                                                   int error)
{
    *test->flag = !test->inner;
    return conclude_one(call, test->request, test->inner, error, &test->result, test->status);
}

int PMPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    if (!OM_LIKELY(flag) || !OM_LIKELY(request) || !OM_LIKELY(om_context) ||
        !OM_LIKELY(om_request_is_plain(*request)))
        return one(__func__, TEST, request, flag, status);
    struct test test;
    test.inner = (onward_request *)*request;
    test.request = request;
    test.flag = flag;
    test.status = status;
    *flag = false;
    int error = onward_test(&test.inner, &test.result);
    return OM_LIKELY(error == ONWARD_AGAIN) ? MPI_SUCCESS : conclude_test(__func__, &test, error);
}

/* A call on several requests. */
enum quantity { ALL, ANY, SOME };
enum { ON_STACK = 128, NEAR_SHARE = 16 };

struct batch {
    size_t count, active;
    bool plain; /* every request is, and none has failed */
    onward_request **inner;
    struct onward_result *results;
    size_t *indices;
    size_t completed; /* how many of `results` and `indices` are set; unused for ALL */
    struct failure failure;
    const MPI_Request *attended; /* the array, if any of its requests asks for that */
    enum patience patience;
    void *heap;
    onward_request *few_inner[ON_STACK];
    struct onward_result few_results[ON_STACK];
    size_t few_indices[ON_STACK];
};

static bool all_plain(int count, const MPI_Request *requests)
{
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        if (!om_request_is_plain(requests[i]))
            return false;
    return true;
}

static int batch_open(struct batch *batch, enum patience patience, int count,
                      const MPI_Request *requests)
{
    batch->heap = NULL;
    batch->attended = NULL;
    batch->patience = patience;
    batch->failure = (struct failure){0, MPI_COMM_NULL};
    batch->plain = om_context && count > 0 && requests && all_plain(count, requests);
    int error = batch->plain ? 0 : om_check_requests(count, requests);
    if (error)
        return error;
    batch->count = (size_t)count;
    batch->inner = batch->few_inner;
    batch->results = batch->few_results;
    batch->indices = batch->few_indices;
    if (count > ON_STACK) {
        size_t each = sizeof(struct onward_result) + sizeof(size_t) + sizeof(void *);
        batch->results = batch->heap = reallocarray(NULL, batch->count, each);
        if (!batch->heap)
            return om_no_memory();
        batch->indices = (size_t *)(batch->results + count);
        batch->inner = (onward_request **)(batch->indices + count);
    }
    size_t active = batch->plain ? batch->count : 0;
    if (batch->plain)
        memcpy(batch->inner, requests, active * sizeof(MPI_Request));
    for (int i = 0; !batch->plain && requests && i < count; i++) {
        if (om_request_is_attended(requests[i])) {
            batch->attended = requests;
            int own =
                om_request_attend(requests[i], patience == WAIT ? OM_WAIT_BEGINS : OM_TEST_BEGINS);
            error = error ? error : own;
        }
        active += (batch->inner[i] = om_request_inner(requests[i])) != NULL;
    }
    batch->active = active;
    batch->completed = 0;
    return error;
}

/* As Onward's waits with no timeout would report it, but freeing nothing. */
static int batch_peek(struct batch *batch, enum quantity quantity)
{
    int events = onward_progress(om_context);
    if (events < 0)
        return events;
    for (size_t i = 0; i < batch->count && !(quantity == ANY && batch->completed); i++) {
        struct onward_result *result = &batch->results[quantity == ALL ? i : batch->completed];
        if (batch->inner[i] && onward_request_peek(batch->inner[i], result))
            batch->indices[batch->completed++] = i;
    }
    return batch->completed >= (quantity == ALL ? batch->active : 1) ? 0 : ONWARD_ERR_TIMEOUT;
}

/* Returns 0 if there are results to report, failed ones too; else ONWARD_ERR_TIMEOUT or an error.
 */
static int batch_await(struct batch *batch, enum quantity quantity, enum patience patience)
{
    if (!batch->active)
        return 0;
    if (patience == PEEK)
        return batch_peek(batch, quantity);
    int64_t timeout = patience == WAIT ? ONWARD_FOREVER : 0;
    int error;
    if (quantity == ALL) {
        error = onward_wait_all(batch->count, batch->inner, timeout, batch->results);
    } else if (quantity == ANY) {
        error =
            onward_wait_any(batch->count, batch->inner, timeout, batch->indices, batch->results);
        batch->completed = 1;
    } else {
        error = onward_wait_some(batch->count, batch->inner, timeout, &batch->completed,
                                 batch->indices, batch->results);
    }
    if (error == 0 || error == ONWARD_ERR_TIMEOUT)
        return error;
    size_t left = 0;
    batch->plain = false;
    for (size_t i = 0; i < batch->count; i++)
        left += batch->inner[i] != NULL;
    return left < batch->active ? 0 : error;
}

/* Concludes one of several. MPI_ERROR is written only when the call fails, and then for all. */
static inline void batch_conclude(struct batch *batch, MPI_Request *handle, size_t slot,
                                  enum patience patience, MPI_Status *statuses)
{
    bool failed_before = batch->failure.error;
    int error = conclude(handle, &batch->results[slot], patience != PEEK, status_at(statuses, slot),
                         &batch->failure);
    if (OM_LIKELY(!batch->failure.error) || !statuses)
        return;
    for (size_t i = 0; i < slot && !failed_before; i++)
        statuses[i].MPI_ERROR = MPI_SUCCESS;
    statuses[slot].MPI_ERROR = om_error_code(error);
}

/* The handler is given the request's own code, as the standard asks. */
static int batch_close(struct batch *batch, const char *call, enum quantity quantity, int error)
{
    for (size_t i = 0; batch->attended && i < batch->count; i++)
        om_request_attend(batch->attended[i],
                          batch->patience == WAIT ? OM_WAIT_ENDS : OM_TEST_ENDS);
    if (batch->heap)
        free(batch->heap);
    if (!batch->failure.error)
        return om_raise(MPI_COMM_NULL, call, error == ONWARD_ERR_TIMEOUT ? 0 : error);
    error = raise_failure(&batch->failure, call);
    return quantity == ANY ? error : MPI_ERR_IN_STATUS;
}

static int all(const char *call, enum patience patience, int count, MPI_Request *requests,
               int *flag, MPI_Status *statuses)
{
    struct batch batch;
    int error = batch_open(&batch, patience, count, requests);
    if (error || (error = OM_CHECK_POINTER(flag)))
        return batch_close(&batch, call, ALL, error);
    error = batch_await(&batch, ALL, patience);
    *flag = !error;
    if (OM_LIKELY(!error && batch.plain && patience != PEEK)) {
        for (int i = 0; statuses && i < count; i++)
            om_status_set(&statuses[i], &batch.results[i]);
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            requests[i] = MPI_REQUEST_NULL;
        return batch_close(&batch, call, ALL, 0);
    }
    for (size_t i = 0; i < batch.count && !error; i++) {
        if (OM_LIKELY(om_request_inner(requests[i])))
            batch_conclude(&batch, &requests[i], i, patience, statuses);
        else
            set_empty(status_at(statuses, i));
    }
    return batch_close(&batch, call, ALL, error);
}

/* Where the last call for any request found one. It is only a hint, so all arrays share it. */
static atomic_uint last_found;

/* Programs drain a long array one call at a time, mostly in order. This looks just after the last
 * one found, and runs a pass if it must. Returns the index of a complete request, or -1. */
static int find_near_last(int count, const MPI_Request *requests, int *error)
{
    unsigned at = atomic_load_explicit(&last_found, memory_order_relaxed), looks = 0;
    for (int left = count; left > 0 && looks <= (unsigned)count / NEAR_SHARE; left--) {
        at = at + 1 < (unsigned)count ? at + 1 : 0;
        onward_request *inner = om_request_inner(requests[at]);
        if (!inner || om_request_is_attended(requests[at]))
            continue;
        if (onward_request_peek(inner, NULL))
            return (int)at;
        if (looks++ > 0)
            continue;
        int events = onward_progress(om_context);
        if (events < 0) {
            *error = events;
            break;
        }
        if (events && onward_request_peek(inner, NULL))
            return (int)at;
    }
    return -1;
}

static int any_of_all(const char *call, enum patience patience, int count, MPI_Request *requests,
                      int *index, int *flag, MPI_Status *status)
{
    struct batch batch;
    int error = batch_open(&batch, patience, count, requests);
    if (error || (error = OM_CHECK_POINTER(index)) || (error = OM_CHECK_POINTER(flag)))
        return batch_close(&batch, call, ANY, error);
    error = batch_await(&batch, ANY, patience);
    *flag = !error;
    *index = !error && batch.active ? (int)batch.indices[0] : MPI_UNDEFINED;
    if (*index != MPI_UNDEFINED)
        conclude(&requests[*index], batch.results, patience != PEEK, status, &batch.failure);
    else if (!error)
        set_empty(status);
    return batch_close(&batch, call, ANY, error);
}

static int any(const char *call, enum patience patience, int count, MPI_Request *requests,
               int *index, int *flag, MPI_Status *status)
{
    if (count <= NEAR_SHARE || patience == PEEK || !index || !flag ||
        om_check_requests(1, requests))
        return any_of_all(call, patience, count, requests, index, flag, status);
    int error = 0;
    *index = find_near_last(count, requests, &error);
    if (*index >= 0) {
        error = one(call, TEST, &requests[*index], flag, status);
    } else if (error) {
        *index = MPI_UNDEFINED;
        *flag = false;
        error = om_raise(MPI_COMM_NULL, call, error);
    } else {
        error = any_of_all(call, patience, count, requests, index, flag, status);
    }
    if (*index >= 0)
        atomic_store_explicit(&last_found, (unsigned)*index, memory_order_relaxed);
    return error;
}

static int some(const char *call, enum patience patience, int count, MPI_Request *requests,
                int *outcount, int *indices, MPI_Status *statuses)
{
    struct batch batch;
    int error = batch_open(&batch, patience, count, requests);
    if (error || (error = OM_CHECK_POINTER(outcount)) ||
        (count && (error = OM_CHECK_POINTER(indices))))
        return batch_close(&batch, call, SOME, error);
    error = batch_await(&batch, SOME, patience);
    *outcount = error ? 0 : batch.active ? (int)batch.completed : MPI_UNDEFINED;
    for (int i = 0; i < *outcount; i++) {
        indices[i] = (int)batch.indices[i];
        batch_conclude(&batch, &requests[indices[i]], (size_t)i, patience, statuses);
    }
    return batch_close(&batch, call, SOME, error);
}

int PMPI_Waitall(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    return all(__func__, WAIT, count, array_of_requests, &(int){0}, array_of_statuses);
}

int PMPI_Testall(int count, MPI_Request array_of_requests[], int *flag,
                 MPI_Status *array_of_statuses)
{
    return all(__func__, TEST, count, array_of_requests, flag, array_of_statuses);
}

int PMPI_Request_get_status_all(int count, const MPI_Request array_of_requests[], int *flag,
                                MPI_Status *array_of_statuses)
{
    return all(__func__, PEEK, count, (MPI_Request *)array_of_requests, flag, array_of_statuses);
}

int PMPI_Waitany(int count, MPI_Request array_of_requests[], int *indx, MPI_Status *status)
{
    return any(__func__, WAIT, count, array_of_requests, indx, &(int){0}, status);
}

int PMPI_Testany(int count, MPI_Request array_of_requests[], int *indx, int *flag,
                 MPI_Status *status)
{
    return any(__func__, TEST, count, array_of_requests, indx, flag, status);
}

int PMPI_Request_get_status_any(int count, const MPI_Request array_of_requests[], int *indx,
                                int *flag, MPI_Status *status)
{
    return any(__func__, PEEK, count, (MPI_Request *)array_of_requests, indx, flag, status);
}

int PMPI_Request_get_status(MPI_Request request, int *flag, MPI_Status *status)
{
    return any(__func__, PEEK, 1, &request, &(int){0}, flag, status);
}

int PMPI_Waitsome(int incount, MPI_Request array_of_requests[], int *outcount,
                  int array_of_indices[], MPI_Status *array_of_statuses)
{
    return some(__func__, WAIT, incount, array_of_requests, outcount, array_of_indices,
                array_of_statuses);
}

int PMPI_Testsome(int incount, MPI_Request array_of_requests[], int *outcount,
                  int array_of_indices[], MPI_Status *array_of_statuses)
{
    return some(__func__, TEST, incount, array_of_requests, outcount, array_of_indices,
                array_of_statuses);
}

int PMPI_Request_get_status_some(int incount, const MPI_Request array_of_requests[], int *outcount,
                                 int array_of_indices[], MPI_Status *array_of_statuses)
{
    return some(__func__, PEEK, incount, (MPI_Request *)array_of_requests, outcount,
                array_of_indices, array_of_statuses);
}
