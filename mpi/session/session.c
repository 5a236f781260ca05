/* A session's life, and its process sets. */
#include "mpi/session/session.h"

#include "mpi/comm/group.h"
#include "mpi/core/info.h"
#include "mpi/message/transfer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    int level;
} levels[] = {
    {"MPI_THREAD_SINGLE", MPI_THREAD_SINGLE},
    {"MPI_THREAD_FUNNELED", MPI_THREAD_FUNNELED},
    {"MPI_THREAD_SERIALIZED", MPI_THREAD_SERIALIZED},
    {"MPI_THREAD_MULTIPLE", MPI_THREAD_MULTIPLE},
};

static const struct {
    const char *name;
    struct om_comm *members;
} sets[] = {{"mpi://WORLD", &om_comm_world}, {"mpi://SELF", &om_comm_self}};

enum { LEVELS = sizeof levels / sizeof *levels, SETS = sizeof sets / sizeof *sets };

static int level_asked_for(MPI_Info info, int *level)
{
    const char *name = om_info_value(info, "thread_level");
    *level = MPI_THREAD_MULTIPLE;
    for (int i = 0; name && i < LEVELS; i++) {
        if (strcasecmp(name, levels[i].name) == 0) {
            *level = levels[i].level;
            return 0;
        }
    }
    return name ? OM_FAIL(MPI_ERR_INFO_VALUE,
                          "thread_level is \"%s\"; give MPI_THREAD_SINGLE, _FUNNELED, _SERIALIZED "
                          "or _MULTIPLE",
                          name)
                : 0;
}

static void destroy(struct om_session *session)
{
    om_attached_drop(session->attached);
    om_object_fini(&session->object);
    free(session);
}

/* The session exists before it is checked, so that its handler gets the errors. */
int PMPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    struct om_session *made = calloc(1, sizeof *made);
    if (!made)
        return om_raise(MPI_COMM_NULL, __func__, om_no_memory());
    om_object_init(&made->object, OM_SESSION);
    int required, error = om_object_set_errhandler(OM_SESSION, made, errhandler);
    if (!error && !(error = OM_CHECK_POINTER(session)) && !(error = om_info_check(info)) &&
        !(error = level_asked_for(info, &required)) &&
        !(error = om_session_join(required, &made->thread_level))) {
        *session = (MPI_Session)made;
        return MPI_SUCCESS;
    }
    error = om_raise_on(OM_SESSION, made, __func__, error);
    destroy(made);
    return error;
}

int PMPI_Session_finalize(MPI_Session *session)
{
    struct om_session *own;
    int error = OM_CHECK_POINTER(session);
    if (error || (error = om_session_get(*session, &own)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    if (own->attached && (error = PMPI_Session_flush_buffer(*session)))
        return error;
    error = om_raise_on(OM_SESSION, own, __func__, om_session_leave());
    destroy(own);
    *session = MPI_SESSION_NULL;
    return error;
}

int PMPI_Session_get_info(MPI_Session session, MPI_Info *info_used)
{
    struct om_session *own;
    int i = 0, error = om_session_get(session, &own);
    if (error || (error = OM_CHECK_POINTER(info_used)))
        return om_raise_on(OM_SESSION, session, __func__, error);
    while (i < LEVELS - 1 && levels[i].level != own->thread_level)
        i++;
    const char *pairs[] = {"thread_level", levels[i].name, "mpi_memory_alloc_kinds", "mpi,system",
                           NULL};
    return om_raise_on(OM_SESSION, session, __func__,
                       om_info_make(MPI_INFO_NULL, pairs, info_used));
}

int PMPI_Session_get_num_psets(MPI_Session session, MPI_Info info, int *npset_names)
{
    struct om_session *own;
    int error = om_session_get(session, &own);
    if (!error && !(error = om_info_check(info)) && !(error = OM_CHECK_POINTER(npset_names)))
        *npset_names = SETS;
    return om_raise_on(OM_SESSION, session, __func__, error);
}

int PMPI_Session_get_nth_pset(MPI_Session session, MPI_Info info, int n, int *pset_len,
                              char *pset_name)
{
    struct om_session *own;
    int error = om_session_get(session, &own);
    if (!error && (n < 0 || n >= SETS))
        error = OM_FAIL(MPI_ERR_ARG, "there is no process set %d; there are %d", n, SETS);
    if (error || (error = om_info_check(info)) || (error = OM_CHECK_POINTER(pset_len)) ||
        (*pset_len > 0 && (error = OM_CHECK_POINTER(pset_name))))
        return om_raise_on(OM_SESSION, session, __func__, error);
    if (*pset_len > 0)
        om_copy_text(pset_name, (size_t)*pset_len, sets[n].name);
    *pset_len = (int)strlen(sets[n].name) + 1;
    return MPI_SUCCESS;
}

static int find_set(MPI_Session handle, const char *pset_name, const struct om_comm **members)
{
    struct om_session *session;
    int error = om_session_get(handle, &session);
    if (error || (error = OM_CHECK_POINTER(pset_name)))
        return error;
    for (int i = 0; i < SETS; i++) {
        if (strcasecmp(pset_name, sets[i].name) == 0) {
            *members = sets[i].members;
            return 0;
        }
    }
    return OM_FAIL(MPI_ERR_ARG, "there is no process set \"%s\", only mpi://WORLD and mpi://SELF",
                   pset_name);
}

int PMPI_Session_get_pset_info(MPI_Session session, const char *pset_name, MPI_Info *info)
{
    const struct om_comm *members;
    int error = find_set(session, pset_name, &members);
    if (!error && !(error = OM_CHECK_POINTER(info))) {
        char size[16];
        snprintf(size, sizeof size, "%d", members->size);
        error = om_info_make(MPI_INFO_NULL, (const char *[]){"mpi_size", size, NULL}, info);
    }
    return om_raise_on(OM_SESSION, session, __func__, error);
}

int PMPI_Group_from_session_pset(MPI_Session session, const char *pset_name, MPI_Group *newgroup)
{
    const struct om_comm *members;
    int error = find_set(session, pset_name, &members);
    if (error || (error = OM_CHECK_POINTER(newgroup)))
        return om_raise_on(OM_SESSION, session, __func__, error);
    struct om_ranks *ranks = om_ranks_of(members, false);
    if (!ranks)
        return om_raise_on(OM_SESSION, session, __func__, om_no_memory());
    ranks->session = session;
    *newgroup = (MPI_Group)ranks;
    return MPI_SUCCESS;
}
