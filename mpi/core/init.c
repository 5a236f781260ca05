/* The start and the end. */
#include "mpi/comm/comm.h"
#include "mpi/core/attribute.h"
#include "mpi/message/transfer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

onward_context *om_context;

static _Atomic enum { UNSTARTED, RUNNING, FINALIZED } phase;
static int thread_level;
static pthread_t main_thread;
static pthread_mutex_t tables = PTHREAD_MUTEX_INITIALIZER;

void om_lock(void)
{
    pthread_mutex_lock(&tables);
}

void om_unlock(void)
{
    pthread_mutex_unlock(&tables);
}

int om_copy_text(char *to, size_t capacity, const char *text)
{
    size_t length = strnlen(text, capacity - 1);
    memcpy(to, text, length);
    to[length] = '\0';
    return (int)length;
}

int om_check_running(void)
{
    if (phase == RUNNING)
        return 0;
    return OM_FAIL(MPI_ERR_OTHER,
                   phase == UNSTARTED ? "called before MPI_Init" : "called after MPI_Finalize");
}

static int start(const char *call, int required)
{
    if (phase != UNSTARTED)
        return OM_FAIL(MPI_ERR_OTHER, "MPI can be initialised only once in a process");
    thread_level = required <= MPI_THREAD_SINGLE       ? MPI_THREAD_SINGLE
                   : required <= MPI_THREAD_FUNNELED   ? MPI_THREAD_FUNNELED
                   : required <= MPI_THREAD_SERIALIZED ? MPI_THREAD_SERIALIZED
                                                       : MPI_THREAD_MULTIPLE;
    main_thread = pthread_self();
    onward_group *world;
    if (onward_init(thread_level == MPI_THREAD_MULTIPLE ? ONWARD_INIT_THREADS : 0, &world) ||
        om_comms_open(world))
        onward_abort(1, "%s: %s", call, onward_last_error());
    om_context = onward_group_context(world);
    phase = RUNNING;
    return 0;
}

int PMPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return om_raise(MPI_COMM_NULL, __func__, start("MPI_Init", MPI_THREAD_SINGLE));
}

int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    (void)argc, (void)argv;
    int error = OM_CHECK_POINTER(provided);
    if (!error && !(error = start("MPI_Init_thread", required)))
        *provided = thread_level;
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Finalize(void)
{
    /* Libraries clean up in the callbacks of MPI_COMM_SELF, where all of MPI must still work. */
    int error = om_check_running();
    if (error || (error = om_attributes_clear(&om_comm_self.attributes, MPI_COMM_SELF)) ||
        (error = om_attributes_clear(&om_comm_world.attributes, MPI_COMM_WORLD)))
        return om_raise(MPI_COMM_NULL, __func__, error);
    error = onward_finalize();
    om_context = NULL;
    om_attached_drop(om_process_attached);
    om_process_attached = NULL;
    om_comms_close();
    phase = FINALIZED;
    return om_raise(MPI_COMM_NULL, __func__, error);
}

int PMPI_Abort(MPI_Comm comm, int errorcode)
{
    (void)comm;
    onward_abort(errorcode, "MPI_Abort was called with code %d", errorcode);
}

static int answer(const char *call, int error, int value, int *result)
{
    if (!error && !(error = OM_CHECK_POINTER(result)))
        *result = value;
    return om_raise(MPI_COMM_NULL, call, error);
}

int PMPI_Initialized(int *flag)
{
    return answer(__func__, 0, phase != UNSTARTED, flag);
}

int PMPI_Finalized(int *flag)
{
    return answer(__func__, 0, phase == FINALIZED, flag);
}

int PMPI_Query_thread(int *provided)
{
    return answer(__func__, om_check_running(), thread_level, provided);
}

int PMPI_Is_thread_main(int *flag)
{
    return answer(__func__, om_check_running(), pthread_equal(pthread_self(), main_thread) != 0,
                  flag);
}
