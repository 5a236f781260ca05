/* The start and the end. */
#include "mpi/comm/comm.h"
#include "mpi/core/attribute.h"
#include "mpi/core/hang.h"
#include "mpi/ext/async.h"
#include "mpi/message/transfer.h"
#include "mpi/session/session.h"

#include <onward/trace.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

onward_context *om_context;

static _Atomic enum { UNSTARTED, RUNNING, FINALIZED } phase;
static int thread_level, highest_level; /* the world model's; the most that the context allows */
static pthread_mutex_t joining = PTHREAD_MUTEX_INITIALIZER;
static atomic_int sessions;
static pid_t joiner; /* the process, once it has had a session; a child of fork() is not it */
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
    if (om_context)
        return 0;
    return OM_FAIL(MPI_ERR_OTHER,
                   phase == UNSTARTED ? "called before MPI_Init" : "called after MPI_Finalize");
}

/* The front joins the job once, for the world model and all sessions. Under `joining`. */
static int join(int required)
{
    if (om_context)
        return 0;
    if (phase == FINALIZED)
        return OM_FAIL(MPI_ERR_OTHER, "the process left its job in MPI_Finalize; start a first "
                                      "session before that, and further ones at any time");
    onward_group *world;
    int error = onward_init(required == MPI_THREAD_MULTIPLE ? ONWARD_INIT_THREADS : 0, &world);
    if (error || (error = om_comms_open(world)))
        return error;
    if (onward_tracing())
        om_trace_calls();
    om_context = onward_group_context(world);
    highest_level = required == MPI_THREAD_MULTIPLE ? required : MPI_THREAD_SERIALIZED;
    om_admits_threads = required == MPI_THREAD_MULTIPLE;
    onward_set_front(&om_front);
    return 0;
}

static int leave(void)
{
    int error = onward_finalize();
    onward_set_front(NULL);
    om_context = NULL;
    om_attached_drop(om_process_attached);
    om_process_attached = NULL;
    om_comms_close();
    return error;
}

/* A process that exits with something still open has failed, and the launcher ends its job. */
static void leave_at_exit(void)
{
    if (getpid() == joiner && sessions == 0 && phase != RUNNING && leave())
        onward_abort(1, "at exit: %s", onward_last_error());
}

/* A session may be followed by another, and a process can join only once. So from the first
 * session on, it stays in the job until it exits. */
int om_session_join(int required, int *provided)
{
    pthread_mutex_lock(&joining);
    int error = join(MPI_THREAD_MULTIPLE); /* a later session may need that */
    if (!error && !joiner && atexit(leave_at_exit) != 0)
        error = om_no_memory();
    if (!error) {
        joiner = getpid();
        sessions++;
        *provided = required < highest_level ? required : highest_level;
    }
    pthread_mutex_unlock(&joining);
    return error;
}

int om_session_leave(void)
{
    return --sessions == 0 && phase != RUNNING ? om_async_finish() : 0;
}

static int start(const char *call, int required)
{
    if (phase != UNSTARTED)
        return OM_FAIL(MPI_ERR_OTHER, "MPI can be initialised only once in a process");
    required = required <= MPI_THREAD_SINGLE       ? MPI_THREAD_SINGLE
               : required <= MPI_THREAD_FUNNELED   ? MPI_THREAD_FUNNELED
               : required <= MPI_THREAD_SERIALIZED ? MPI_THREAD_SERIALIZED
                                                   : MPI_THREAD_MULTIPLE;
    main_thread = pthread_self();
    pthread_mutex_lock(&joining);
    if (join(required))
        onward_abort(1, "%s: %s", call, onward_last_error());
    thread_level = required < highest_level ? required : highest_level;
    phase = RUNNING;
    pthread_mutex_unlock(&joining);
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
    if (!error && phase != RUNNING)
        error = OM_FAIL(MPI_ERR_OTHER, "there is no MPI_Init for it to end");
    if (error || (error = om_attributes_clear(&om_comm_self.attributes, MPI_COMM_SELF)) ||
        (error = om_attributes_clear(&om_comm_world.attributes, MPI_COMM_WORLD)) ||
        (error = om_async_finish()))
        return om_raise(MPI_COMM_NULL, __func__, error);
    pthread_mutex_lock(&joining);
    error = joiner ? 0 : leave();
    phase = FINALIZED;
    pthread_mutex_unlock(&joining);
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
