/* Sessions. They share the job, and context 0, with the world model. */
#ifndef OM_SESSION_H
#define OM_SESSION_H

#include "mpi/core/object.h"

struct om_session {
    struct om_object object;
    int thread_level;
    struct om_attached *attached; /* from MPI_Session_attach_buffer */
};

static inline int om_session_get(MPI_Session handle, struct om_session **session)
{
    *session = om_object_peek(OM_SESSION, handle);
    if (*session)
        return 0;
    om_object_refuse(OM_SESSION);
    return MPI_ERR_SESSION;
}

/* In core/init.c: count a session in, joining the job if need be, and out. Any thread may call. */
int om_session_join(int required, int *provided);
int om_session_leave(void);

#endif
