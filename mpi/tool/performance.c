/* Performance variables. Levels and sizes are continuous. A handle of any other counter is a
 * stopwatch on it, so sessions cannot disturb each other. */
#include "mpi/tool/tool.h"

#include <stdlib.h>

struct session {
    struct onward_list node, handles;
};

struct handle {
    struct onward_list node;
    const struct onward_counter *counter;
    bool started;
    uint64_t value, seen; /* its own value, and the counter's, at the latest look */
};

static struct onward_list sessions = {&sessions, &sessions};

static int class_of(const struct onward_counter *counter)
{
    static const int classes[] = {
        [ONWARD_COUNTER_EVENTS] = MPI_T_PVAR_CLASS_COUNTER,
        [ONWARD_COUNTER_TIME] = MPI_T_PVAR_CLASS_TIMER,
        [ONWARD_COUNTER_LEVEL] = MPI_T_PVAR_CLASS_LEVEL,
        [ONWARD_COUNTER_SIZE] = MPI_T_PVAR_CLASS_SIZE,
    };
    return classes[counter->kind];
}

static bool is_continuous(const struct onward_counter *counter)
{
    return counter->kind == ONWARD_COUNTER_LEVEL || counter->kind == ONWARD_COUNTER_SIZE;
}

static bool is_time(const struct onward_counter *counter)
{
    return counter->kind == ONWARD_COUNTER_TIME;
}

int PMPI_T_pvar_get_num(int *num_pvar)
{
    size_t count = 0;
    while (onward_counter_at(count))
        count++;
    return om_tool_leave(om_tool_answer(om_tool_enter(), num_pvar, (int)count));
}

int PMPI_T_pvar_get_index(const char *name, int var_class, int *pvar_index)
{
    int error = om_tool_enter();
    const struct onward_counter *counter;
    for (size_t index = 0; name && (counter = onward_counter_at(index)); index++)
        if (strcmp(counter->name, name) == 0 && class_of(counter) == var_class)
            return om_tool_leave(om_tool_answer(error, pvar_index, (int)index));
    return om_tool_leave(error ? error : MPI_T_ERR_INVALID_NAME);
}

int PMPI_T_pvar_get_info(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *readonly, int *continuous, int *atomic)
{
    const struct onward_counter *counter = onward_counter_at((size_t)pvar_index);
    int error = om_tool_enter();
    if (error || !counter)
        return om_tool_leave(error ? error : MPI_T_ERR_INVALID_INDEX);
    om_tool_text(counter->name, name, name_len);
    om_tool_text(counter->help, desc, desc_len);
    OM_GIVE(verbosity, om_tool_verbosity(counter->level));
    OM_GIVE(var_class, class_of(counter));
    OM_GIVE(datatype, is_time(counter) ? MPI_DOUBLE : MPI_UNSIGNED_LONG_LONG);
    OM_GIVE(enumtype, MPI_T_ENUM_NULL);
    OM_GIVE(bind, MPI_T_BIND_NO_OBJECT);
    OM_GIVE(readonly, is_continuous(counter));
    OM_GIVE(continuous, is_continuous(counter));
    OM_GIVE(atomic, !is_continuous(counter));
    return om_tool_leave(0);
}

int PMPI_T_pvar_session_create(MPI_T_pvar_session *session)
{
    int error = om_tool_enter();
    if (error || !session)
        return om_tool_leave(error ? error : MPI_T_ERR_INVALID);
    struct session *made = malloc(sizeof *made);
    if (!made)
        return om_tool_leave(MPI_T_ERR_MEMORY);
    onward_list_init(&made->handles);
    onward_list_append(&sessions, &made->node);
    *session = (MPI_T_pvar_session)made;
    return om_tool_leave(0);
}

static void free_session(struct session *session)
{
    while (!onward_list_empty(&session->handles))
        free(onward_list_pop(&session->handles));
    free(session);
}

void om_pvar_sessions_free(void)
{
    while (!onward_list_empty(&sessions))
        free_session((struct session *)onward_list_pop(&sessions));
}

static int enter_session(MPI_T_pvar_session session)
{
    int error = om_tool_enter();
    return error || om_tool_has(&sessions, session) ? error : MPI_T_ERR_INVALID_SESSION;
}

int PMPI_T_pvar_session_free(MPI_T_pvar_session *session)
{
    int error = enter_session(session ? *session : MPI_T_PVAR_SESSION_NULL);
    if (!error && session) {
        onward_list_remove(&((struct session *)*session)->node);
        free_session((struct session *)*session);
        *session = MPI_T_PVAR_SESSION_NULL;
    }
    return om_tool_leave(error);
}

int PMPI_T_pvar_handle_alloc(MPI_T_pvar_session session, int pvar_index, void *obj_handle,
                             MPI_T_pvar_handle *handle, int *count)
{
    const struct onward_counter *counter = onward_counter_at((size_t)pvar_index);
    (void)obj_handle;
    int error = enter_session(session);
    if (error || !counter || !handle)
        return om_tool_leave(error ? error : handle ? MPI_T_ERR_INVALID_INDEX : MPI_T_ERR_INVALID);
    struct handle *made = malloc(sizeof *made);
    if (!made)
        return om_tool_leave(MPI_T_ERR_MEMORY);
    *made = (struct handle){.counter = counter, .started = is_continuous(counter)};
    onward_list_append(&((struct session *)session)->handles, &made->node);
    *handle = (MPI_T_pvar_handle)made;
    OM_GIVE(count, 1);
    return om_tool_leave(0);
}

static int enter_handle(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    int error = enter_session(session);
    return error || om_tool_has(&((struct session *)session)->handles, handle)
               ? error
               : MPI_T_ERR_INVALID_HANDLE;
}

int PMPI_T_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
{
    int error = enter_handle(session, handle ? *handle : MPI_T_PVAR_HANDLE_NULL);
    if (!error && handle) {
        onward_list_remove(&((struct handle *)*handle)->node);
        free(*handle);
        *handle = MPI_T_PVAR_HANDLE_NULL;
    }
    return om_tool_leave(error);
}

/* For a continuous handle, `value` and `seen` stay equal. */
static void look(struct handle *handle)
{
    uint64_t now = onward_counter_read(handle->counter);
    handle->value += handle->started ? now - handle->seen : 0;
    handle->seen = now;
}

enum change { START, STOP, RESET };

static int change_one(struct handle *handle, enum change change)
{
    if (is_continuous(handle->counter))
        return change == RESET ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_PVAR_NO_STARTSTOP;
    look(handle);
    if (change == RESET)
        handle->value = 0;
    else
        handle->started = change == START;
    return 0;
}

static int change_handles(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum change change)
{
    bool all = handle == MPI_T_PVAR_ALL_HANDLES;
    int error = all ? enter_session(session) : enter_handle(session, handle);
    if (error || !all)
        return om_tool_leave(error ? error : change_one((struct handle *)handle, change));
    ONWARD_LIST_EACH (node, &((struct session *)session)->handles)
        change_one((struct handle *)node, change);
    return om_tool_leave(0);
}

int PMPI_T_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return change_handles(session, handle, START);
}

int PMPI_T_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return change_handles(session, handle, STOP);
}

int PMPI_T_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    return change_handles(session, handle, RESET);
}

/* The calls with a buffer begin so. */
static int enter_and_look(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buffer,
                          bool writing)
{
    int error = enter_handle(session, handle);
    if (error || !buffer)
        return error ? error : MPI_T_ERR_INVALID;
    look((struct handle *)handle);
    return writing && is_continuous(((struct handle *)handle)->counter) ? MPI_T_ERR_PVAR_NO_WRITE
                                                                        : 0;
}

static int read_value(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buffer,
                      bool reset)
{
    struct handle *own = (struct handle *)handle;
    int error = enter_and_look(session, handle, buffer, reset);
    if (error)
        return om_tool_leave(error);
    if (is_time(own->counter))
        *(double *)buffer = (double)own->value / ONWARD_SECOND;
    else
        *(unsigned long long *)buffer = own->value;
    own->value = reset ? 0 : own->value;
    return om_tool_leave(0);
}

int PMPI_T_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
{
    return read_value(session, handle, buf, false);
}

int PMPI_T_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buf)
{
    return read_value(session, handle, buf, true);
}

int PMPI_T_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buf)
{
    struct handle *own = (struct handle *)handle;
    int error = enter_and_look(session, handle, buf, true);
    if (error)
        return om_tool_leave(error);
    if (!is_time(own->counter))
        own->value = *(const unsigned long long *)buf;
    else if (*(const double *)buf >= 0 &&
             *(const double *)buf < (double)(INT64_MAX / ONWARD_SECOND))
        own->value = (uint64_t)(*(const double *)buf * ONWARD_SECOND);
    else
        error = MPI_T_ERR_INVALID;
    return om_tool_leave(error);
}
