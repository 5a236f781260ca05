/* Non-blocking accesses. A file has a hook that takes one short step of them in each pass, so
 * whoever drives the context moves them, a helper too. Those that ranks make together wait in a
 * queue of their own, and so hold up no others. */
#include "mpi/file/access.h"
#include "mpi/message/request.h"

#include <onward/hang.h>
#include <stdlib.h>

/* A step holds the context's lock, and messages wait meanwhile. */
enum { STEP = 1 << 20 };

struct operation {
    struct om_request request;
    struct onward_list node;
    onward_request *completion; /* NULL once it is complete */
    enum { UNSTARTED, GATHERING, ALONE } phase;
    bool freed, told;
    char *error_text;
    struct om_gather gather;
    struct om_access access;
};

static struct operation *first_of(struct onward_list *queue)
{
    return onward_list_empty(queue) ? NULL : ONWARD_CONTAINER(queue->next, struct operation, node);
}

/* Once it is both complete and freed. An error that nobody was told of stays with the file. */
static void destroy(struct operation *operation)
{
    struct om_file *file = operation->access.file;
    if (operation->access.error && !operation->told && !file->unreported) {
        file->unreported = operation->access.error;
        file->unreported_text = operation->error_text;
    } else {
        free(operation->error_text);
    }
    om_file_release(file);
    free(operation);
}

/* The words of an error belong to the thread that met it, and only until its next one. */
static void keep_words(struct operation *operation)
{
    if (operation->access.error && !operation->error_text)
        operation->error_text = strdup(onward_last_error());
}

static int recall(int error, const char *text)
{
    return onward_fail(error, "%s", text ? text : "a non-blocking read or write failed");
}

static void complete(struct operation *operation)
{
    onward_request *completion = operation->completion;
    struct onward_result result = {.source = MPI_ANY_SOURCE,
                                   .tag = MPI_ANY_TAG,
                                   .length = om_access_close(&operation->access)};
    onward_list_remove(&operation->node);
    operation->completion = NULL;
    if (operation->freed)
        destroy(operation);
    onward_request_complete(completion, &result);
}

/* Returns how many steps it took. */
static int advance(struct operation *operation)
{
    struct om_gather *gather = &operation->gather;
    bool over = false;
    if (operation->phase == ALONE) {
        over = om_access_step(&operation->access, STEP);
    } else if (operation->phase == UNSTARTED) {
        om_gather_begin(gather, &operation->access);
        operation->phase = GATHERING;
    } else if (!om_gather_step(gather, 0)) {
        return 0;
    } else if (!gather->step) {
        operation->phase = ALONE;
        over = !gather->declined;
    }
    keep_words(operation);
    if (over)
        complete(operation);
    return 1;
}

static bool is_idle(void *argument)
{
    struct om_file *file = argument;
    return onward_list_empty(&file->alone) && onward_list_empty(&file->together);
}

static int poll_file(onward_callback *self, void *argument)
{
    struct om_file *file = argument;
    struct operation *together = first_of(&file->together);
    int steps = together ? advance(together) : 0;
    struct operation *alone = first_of(&file->alone);
    steps += alone ? advance(alone) : 0;
    file->steps += (unsigned)steps;
    if (is_idle(file))
        onward_callback_activate(self, false);
    return steps;
}

/* It may sleep only while it waits for messages, which wake it. */
static int arm_file(void *argument)
{
    struct om_file *file = argument;
    const struct operation *together = first_of(&file->together);
    if (!onward_list_empty(&file->alone))
        return ONWARD_AGAIN;
    if (!together)
        return ONWARD_OK;
    for (size_t i = 0; together->phase == GATHERING && i < together->gather.request_count; i++)
        if (together->gather.requests[i] &&
            !onward_request_peek(together->gather.requests[i], NULL))
            return ONWARD_OK;
    return ONWARD_AGAIN;
}

static bool is_stalled(void *file, struct onward_stall *stall)
{
    stall->steps = ((const struct om_file *)file)->steps;
    return arm_file(file) == ONWARD_OK;
}

static int query(struct om_request *request, int error, MPI_Status *status)
{
    struct operation *operation = (struct operation *)request;
    (void)status;
    operation->told = true;
    return operation->access.error ? recall(operation->access.error, operation->error_text) : error;
}

static int free_operation(struct om_request *request)
{
    struct operation *operation = (struct operation *)request;
    onward_context_lock(om_context);
    if (request->inner)
        onward_request_free(request->inner);
    operation->freed = true;
    if (!operation->completion)
        destroy(operation);
    onward_context_unlock(om_context);
    return 0;
}

/* With the context locked. */
static int enqueue(struct operation *operation)
{
    struct om_file *file = operation->access.file;
    const struct onward_callback_spec spec = {
        .poll = poll_file, .arm = arm_file, .argument = file, .hook = true};
    int error = file->hook ? 0 : onward_callback_add(om_context, &spec, &file->hook);
    if (error || (error = onward_request_create(om_context, NULL, NULL, &operation->completion)))
        return error;
    file->references++;
    operation->request.inner = operation->completion;
    onward_list_append(operation->phase == ALONE ? &file->alone : &file->together,
                       &operation->node);
    onward_callback_vouch(file->hook, is_stalled);
    onward_callback_activate(file->hook, true);
    return 0;
}

int om_background_start(struct om_access *access, bool together, MPI_Request *handle)
{
    static const struct om_request_kind kind = {.query = query, .free = free_operation};
    struct operation *operation = malloc(sizeof *operation);
    int error = operation ? 0 : om_no_memory();
    if (operation) {
        *operation =
            (struct operation){{&kind, .comm = MPI_COMM_NULL, .file = (MPI_File)access->file},
                               .phase = together ? UNSTARTED : ALONE,
                               .told = !handle,
                               .access = *access};
        keep_words(operation);
        onward_context_lock(om_context);
        error = enqueue(operation);
        onward_context_unlock(om_context);
    }
    if (error) {
        om_access_close(access);
        free(operation);
        return error;
    }
    if (!handle)
        return free_operation(&operation->request);
    *handle = om_request_handle(&operation->request);
    return 0;
}

int om_background_finish(struct om_file *file)
{
    return file->hook ? onward_wait_until(om_context, is_idle, file, ONWARD_FOREVER) : 0;
}

int om_background_report(struct om_file *file)
{
    int error = om_background_finish(file);
    onward_context_lock(om_context);
    if (!error && file->unreported) {
        error = recall(file->unreported, file->unreported_text);
        free(file->unreported_text);
        file->unreported = 0;
        file->unreported_text = NULL;
    }
    onward_context_unlock(om_context);
    return error;
}
