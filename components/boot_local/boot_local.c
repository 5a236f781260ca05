/* Joins a job of onward-run, or makes a job of one. */
#include <fcntl.h>
#include <onward/component.h>
#include <onward/launch.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any thread may abort, so writing to the link and closing it take this lock. */
static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
static int link_fd = -1, contact_fd = -1;
static uint64_t contact_secret;
static atomic_bool aborting;

/* Once attached, this belongs to whoever holds the context. */
static struct state {
    int rank, size;
    bool launched; /* with no link, this is a copy that fork() made */
    const struct onward_boot_setup *setup;
    onward_event *watch;
    struct onward_launch_buffer input, gathered;
    bool awaited; /* a blob has gone out, and its answer is not back */
    int failure;  /* what every exchange now returns */
    char why[256];
} self;

static bool send_all(const void *bytes, size_t length, int flags)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(link_fd, (const char *)bytes + done, length - done, flags);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

/* It blocks only briefly, since the launcher always reads. */
static bool tell(enum onward_launch_kind kind, int value, const void *data, size_t length)
{
    struct onward_launch_header header = {kind, value, length};
    pthread_mutex_lock(&sending);
    bool sent =
        send_all(&header, sizeof header, MSG_NOSIGNAL) && send_all(data, length, MSG_NOSIGNAL);
    pthread_mutex_unlock(&sending);
    return sent;
}

static void close_link(void)
{
    if (link_fd >= 0)
        close(link_fd);
    if (contact_fd >= 0)
        close(contact_fd);
    link_fd = contact_fd = -1;
}

/* A child that kept the link would hide its parent's death, and could speak in its name. */
static void forget_link(void)
{
    close_link();
    pthread_mutex_init(&sending, NULL);
}

static long number_in(const char *variable, long otherwise)
{
    const char *text = getenv(variable);
    char *end;
    long number = text ? strtol(text, &end, 10) : 0;
    return text && end != text && !*end ? number : otherwise;
}

/* A launcher that no other component has taken would get a job of one from each process. */
static int refuse_foreign_launcher(bool under_onward_run)
{
    static const struct {
        const char *variable, *launcher;
        long alone;  /* the most that it holds in a job of one */
        bool hidden; /* by onward-run, so a launcher that set it is nearer than that */
    } known[] = {{"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun", 1, true},
                 {"SLURM_STEP_NUM_TASKS", "srun", 1, true},
                 {"PMI_SIZE", "a PMI launcher", 1, true},
                 {"PMI_RANK", "a PMI launcher", 0, true},
                 {"PMI_ID", "a PMI launcher", 0, true},
                 {"PMIX_RANK", "a PMIx launcher", 0, true},
                 {"FLUX_JOB_SIZE", "Flux", 1},
                 {"MV2_COMM_WORLD_SIZE", "mpirun_rsh", 1},
                 {"MPIRUN_NPROCS", "mpirun_rsh", 1},
                 {"JSM_NAMESPACE_SIZE", "jsrun", 1},
                 {"PALS_RANKID", "Cray's mpiexec", 0},
                 {"ALPS_APP_PE", "aprun", 0},
                 {"MPT_LRANK", "mpiexec_mpt", 0}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        long value = number_in(known[i].variable, 0);
        if (value <= known[i].alone || (under_onward_run && !known[i].hidden))
            continue;
        return onward_fail(
            ONWARD_ERR_UNSUPPORTED,
            "%s started several processes (%s is %ld), and they cannot find each other: %s. On one "
            "host, use onward-run",
            known[i].launcher, known[i].variable, value,
            getenv("PMIX_NAMESPACE")
                ? "the boot component pmix is not built or is excluded. Install libpmix-dev and "
                  "build Onward again, and leave the parameter `boot` unset"
                : "neither PMIx nor PMI reaches this one. Use `srun --mpi=pmix` or --mpi=pmi2, or "
                  "an MPI's mpiexec, and leave the parameter `boot` unset");
    }
    return ONWARD_OK;
}

static bool reach_contact(const uint64_t contact[ONWARD_CONTACT_FIELDS])
{
    struct sockaddr_un address;
    struct stat file;
    contact_secret = contact[ONWARD_CONTACT_SECRET];
    contact_fd = (int)contact[ONWARD_CONTACT_DESCRIPTOR];
    if (fstat(contact_fd, &file) == 0 && S_ISSOCK(file.st_mode) &&
        file.st_ino == contact[ONWARD_CONTACT_INODE])
        return fcntl(contact_fd, F_SETFD, FD_CLOEXEC) == 0;
    socklen_t length = onward_launch_address(contact[ONWARD_CONTACT_NAME], &address);
    contact_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return contact_fd >= 0 && connect(contact_fd, (struct sockaddr *)&address, length) == 0;
}

/* Hands the launcher its end of the link. */
static int send_hello(const uint64_t contact[ONWARD_CONTACT_FIELDS], long rank, int far_end)
{
    struct onward_launch_hello hello = {contact[ONWARD_CONTACT_SECRET], (uint64_t)rank};
    if (reach_contact(contact) &&
        onward_descriptor_send(contact_fd, (struct onward_blob){0},
                               (struct onward_blob){&hello, sizeof hello}, far_end))
        return ONWARD_OK;
    return onward_fail_errno("cannot reach onward-run (if its job is over, unset %s)",
                             ONWARD_LAUNCH_VARIABLE);
}

static int local_socket(void)
{
    struct onward_launch_hello hello = {contact_secret, ONWARD_LAUNCH_NO_RANK};
    if (contact_fd < 0)
        return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return onward_descriptor_request(contact_fd, (struct onward_blob){0},
                                     (struct onward_blob){&hello, sizeof hello});
}

static int await_welcome(long rank, struct onward_cpus *allowed)
{
    char bytes[sizeof(struct onward_launch_header) + sizeof *allowed];
    struct onward_launch_frame frame;
    /* The launcher writes it in one piece. */
    ssize_t length = ONWARD_RETRY(recv(link_fd, bytes, sizeof bytes, MSG_WAITALL));
    if (length != sizeof bytes || onward_launch_decode(bytes, sizeof bytes, &frame) != ONWARD_OK ||
        frame.kind != ONWARD_LAUNCH_WELCOME || frame.extent != sizeof bytes ||
        (frame.value != 0 &&
         (rank < 0 || rank >= frame.value || frame.value > ONWARD_LAUNCH_RANKS_MAX)))
        return onward_fail(ONWARD_ERR_STATE,
                           "onward-run did not admit this process as rank %ld: the rank has "
                           "ended, or ONWARD_RANK or %s was changed",
                           rank, ONWARD_LAUNCH_VARIABLE);
    if (frame.value == 0)
        return ONWARD_OK; /* a rank started this process, which is a job of its own */
    self = (struct state){.rank = (int)rank, .size = frame.value, .launched = true};
    memcpy(allowed, frame.data, sizeof *allowed);
    return ONWARD_OK;
}

/* Linux releases a dead process's descriptors from the highest down. With the link above the
 * transports' sockets, the launcher hears of a death before the peers can fail because of it. */
static void raise_link(void)
{
    int high = fcntl(link_fd, F_DUPFD_CLOEXEC, 1000);
    if (high >= 0) {
        close(link_fd);
        link_fd = high;
    }
}

static int join_launcher(const char *variable, struct onward_cpus *allowed)
{
    uint64_t contact[ONWARD_CONTACT_FIELDS];
    if (!onward_launch_parse_contact(variable, contact))
        return onward_fail(ONWARD_ERR_PROTOCOL,
                           "%s does not come from the onward-run of Onward %s, which this program "
                           "uses: start it with that one, or unset the variable",
                           ONWARD_LAUNCH_VARIABLE, onward_version());
    int pair[2];
    if ((errno = pthread_atfork(NULL, NULL, forget_link)) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return onward_fail_errno("cannot make a link to onward-run");
    link_fd = pair[0];
    raise_link();
    long rank = number_in("ONWARD_RANK", -1);
    int status = send_hello(contact, rank, pair[1]);
    close(pair[1]);
    if (status == ONWARD_OK)
        status = await_welcome(rank, allowed);
    if (self.launched)
        unsetenv("PMI_FD"); /* onward-run's trap for another MPI, which a child may well use */
    else
        close_link();
    return status;
}

static int join(int *rank, int *size, struct onward_cpus *allowed)
{
    const char *variable = getenv(ONWARD_LAUNCH_VARIABLE);
    self = (struct state){.size = 1};
    int status = refuse_foreign_launcher(variable && *variable);
    if (status == ONWARD_OK && variable && *variable)
        status = join_launcher(variable, allowed);
    if (status == ONWARD_OK) {
        *rank = self.rank;
        *size = self.size;
    }
    return status;
}

/* Nothing more can come over the link. */
static int hang_up(int status, const char *why)
{
    onward_event_remove(self.watch);
    self.watch = NULL;
    if (aborting)
        return 0; /* this is the launcher's answer, and the thread that asked is about to exit */
    self.failure = status;
    snprintf(self.why, sizeof self.why, "%s", why);
    if (status != ONWARD_ERR_PEER_LOST)
        return onward_fail(status, "%s", why);
    for (int rank = 0; rank < self.size; rank++)
        if (rank != self.rank)
            self.setup->lost(rank, why);
    return 1;
}

static int obey(const struct onward_launch_frame *frame)
{
    char why[200];
    switch (frame->kind) {
    case ONWARD_LAUNCH_GATHERED:
        if (!self.awaited)
            return ONWARD_ERR_PROTOCOL;
        self.gathered.length = 0;
        if (!onward_launch_reserve(&self.gathered, frame->length))
            return ONWARD_ERR_MEMORY;
        memcpy(self.gathered.bytes, frame->data, frame->length);
        self.gathered.length = frame->length;
        self.awaited = false;
        return ONWARD_OK;
    case ONWARD_LAUNCH_LOST:
        if (frame->value < 0 || frame->value >= self.size || frame->value == self.rank)
            return ONWARD_ERR_PROTOCOL;
        snprintf(why, sizeof why, "%.*s", (int)frame->length, frame->data);
        if (!self.failure)
            snprintf(self.why, sizeof self.why, "rank %d is lost: %s", frame->value, why);
        self.failure = ONWARD_ERR_PEER_LOST;
        self.setup->lost(frame->value, why);
        return ONWARD_OK;
    case ONWARD_LAUNCH_REPORT:
        self.setup->report();
        tell(ONWARD_LAUNCH_REPORTED, 0, NULL, 0);
        return ONWARD_OK;
    default:
        return ONWARD_ERR_PROTOCOL;
    }
}

static int on_readable(onward_event *watch, unsigned ready, void *argument)
{
    (void)watch, (void)ready, (void)argument;
    struct onward_launch_buffer *input = &self.input;
    struct onward_launch_frame frame;
    int status = ONWARD_ERR_MEMORY;
    if (onward_launch_reserve(input, 4096)) {
        ssize_t length = recv(link_fd, input->bytes + input->length,
                              input->capacity - input->length, MSG_DONTWAIT);
        if (length < 0 && (errno == EAGAIN || errno == EINTR || link_fd < 0))
            return 0;
        if (length <= 0)
            return hang_up(ONWARD_ERR_PEER_LOST, "onward-run has gone");
        input->length += (size_t)length;
        while ((status = onward_launch_decode(input->bytes, input->length, &frame)) == ONWARD_OK &&
               (status = obey(&frame)) == ONWARD_OK)
            onward_launch_drop(input, frame.extent);
    }
    if (status == ONWARD_AGAIN)
        return 1;
    return hang_up(status, status == ONWARD_ERR_MEMORY
                               ? "cannot take a message from onward-run: out of memory"
                               : "onward-run sent a message that makes no sense");
}

static int attach(const struct onward_boot_setup *setup)
{
    self.setup = setup;
    if (!self.launched)
        return ONWARD_OK;
    if (setup->survive)
        tell(ONWARD_LAUNCH_SURVIVE, 0, NULL, 0); /* the watch will notice a broken link */
    return onward_watch_add(setup->context, link_fd, ONWARD_READABLE | ONWARD_PASSIVE, on_readable,
                            NULL, &self.watch);
}

static bool answered(void *argument)
{
    (void)argument;
    return !self.awaited || self.failure;
}

static int await_answer(void)
{
    int status = onward_boot_wait(self.setup, answered);
    if (status == ONWARD_OK && self.awaited)
        return onward_fail(self.failure, "%s", self.why);
    return status;
}

static int exchange_locked(struct onward_blob mine, struct onward_blob *all)
{
    /* A callback's error may have cut the last exchange short. */
    int status = self.awaited ? await_answer() : ONWARD_OK;
    if (status != ONWARD_OK)
        return status;
    if (self.failure)
        return onward_fail(self.failure, "%s", self.why);
    self.awaited = true;
    tell(ONWARD_LAUNCH_BLOB, 0, mine.data, mine.length);
    status = await_answer();
    if (status == ONWARD_OK &&
        !onward_launch_split(self.gathered.bytes, self.gathered.length, all, self.size))
        return onward_fail(ONWARD_ERR_PROTOCOL, "onward-run sent a malformed exchange");
    return status;
}

static int exchange(struct onward_blob mine, struct onward_blob *all)
{
    if (mine.length > ONWARD_LAUNCH_BLOB_MAX)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a rank may exchange %d bytes at once, not %zu",
                           ONWARD_LAUNCH_BLOB_MAX, mine.length);
    if (self.size == 1) {
        /* The caller may free its own bytes while it still reads these. */
        struct onward_launch_buffer copy = {0};
        if (!onward_launch_reserve(&copy, mine.length))
            return onward_fail_errno("cannot keep this rank's address");
        if (mine.length)
            memcpy(copy.bytes, mine.data, mine.length);
        onward_launch_free(&self.gathered);
        self.gathered = copy;
        all[0] = (struct onward_blob){copy.bytes, mine.length};
        return ONWARD_OK;
    }
    if (link_fd < 0)
        return onward_fail(ONWARD_ERR_STATE, "a child made by fork() is no part of the job; have "
                                             "it exec or exit without calling the library");
    onward_context_lock(self.setup->context);
    int status = exchange_locked(mine, all);
    onward_context_unlock(self.setup->context);
    return status;
}

static void leave(bool finalized)
{
    /* A forked copy shares the event loop's kernel state with its parent, and leaves it alone. */
    if (link_fd >= 0) {
        onward_event_remove(self.watch);
        tell(ONWARD_LAUNCH_LEAVE, finalized, NULL, 0);
        pthread_mutex_lock(&sending);
        close_link();
        pthread_mutex_unlock(&sending);
    }
    onward_launch_free(&self.input);
    onward_launch_free(&self.gathered);
    self = (struct state){0};
}

static bool abort_job(int status, const char *message)
{
    aborting = true;
    if (!tell(ONWARD_LAUNCH_ABORT, status, message, strnlen(message, ONWARD_LAUNCH_BLOB_MAX)))
        return false;
    /* Wait for the launcher's answer, so that no peer fails of this exit and gets the blame. */
    pthread_mutex_lock(&sending);
    struct pollfd link = {.fd = link_fd, .events = POLLRDHUP};
    pthread_mutex_unlock(&sending);
    if (link.fd >= 0)
        ONWARD_RETRY(poll(&link, 1, 10000));
    return true;
}

static const struct onward_boot operations = {
    .size = sizeof operations,
    .join = join,
    .attach = attach,
    .exchange = exchange,
    .leave = leave,
    .abort = abort_job,
    .local_socket = local_socket,
};

ONWARD_COMPONENT(boot, local) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "boot",
    .name = "local",
    .version = PACKAGE_VERSION,
    .summary = "Joins a job of onward-run, or makes a job of one",
    .priority = 10,
    .ops = &operations,
};
