/* MPI_T: the parameters as control variables, and the counters as performance variables. Its calls
 * return their errors and raise none, since they also work outside MPI_Init and MPI_Finalize. */
#ifndef OM_TOOL_H
#define OM_TOOL_H

#include "mpi/core/front.h"

#include <onward/inspect.h>
#include <onward/list.h>

/* What is listed stays for the life of the process, under the same index. */
struct om_cvar {
    struct onward_param row; /* its name is in full, and it owns its strings */
    int category, scope;
};

enum { OM_NO_CATEGORY = -1 };

/* Every call is made between these, which hold one lock. The first returns
 * MPI_T_ERR_NOT_INITIALIZED or 0, and the second its argument. */
int om_tool_enter(void);
int om_tool_leave(int error);

/* NULL for a bad index. */
const struct om_cvar *om_cvar_at(int index);

/* Lists any components that have come onto the path. Returns an MPI_T error. */
int om_tool_scan(void);

/* Whether the parameters have been read, so that to set one could have no effect. */
bool om_too_late_to_set(void);

/* MPI_T_finalize frees the handles. */
void om_cvar_handles_free(void);
void om_pvar_sessions_free(void);

/* Hands out text by the standard's rules. */
void om_tool_text(const char *text, char *buffer, int *length);

int om_tool_verbosity(int level);

/* A handle is the address of its object's node. Whether it is one of a list's. */
bool om_tool_has(const struct onward_list *list, const void *handle);

/* An output that the caller may leave out. */
#define OM_GIVE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

/* One that it may not. Keeps an earlier error. */
static inline int om_tool_answer(int error, int *output, int value)
{
    if (!error && output)
        *output = value;
    return error ? error : output ? 0 : MPI_T_ERR_INVALID;
}

#endif
