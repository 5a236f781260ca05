/* boot_pmi: wire-up through PMI-1, which MPICH's mpiexec, Flux and `srun --mpi=pmi2` speak.
 *
 * The protocol (Flux's RFC 13) is lines of key=value on a socket. A round puts this rank's blob
 * into the launcher's store, and waits in its barrier. The store takes short text, so a blob goes
 * as pieces in hexadecimal, after its length.
 *
 * Each request is answered before the next, but for the barrier: a rank that waits there may have
 * to fetch the address of one that waits for it. */
#include <onward/boot.h>

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINE_SIZE = 1024, /* the shortest that any server takes */
    PIECE_MAX = 320,  /* bytes, which leaves room in a line for the store's name and a key */
    BLOB_MAX = 1 << 26,
};

static atomic_int server = -1; /* any thread may abort */

/* Any thread may fetch, so once attached, whoever reads from the server holds this. */
static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

static struct state {
    int rank, size, app_number;
    char store[256];
    size_t piece;
    char input[LINE_SIZE], reply[LINE_SIZE];
    size_t buffered;
    const struct onward_boot_setup *setup;
    onward_event *watch;
    atomic_bool in_barrier;
    bool gone;
} self;

static int fail_gone(void)
{
    return onward_fail(ONWARD_ERR_PEER_LOST, "the launcher's PMI server has gone");
}

static bool send_line(const char *line)
{
    size_t length = strlen(line);
    return ONWARD_RETRY(send(server, line, length, MSG_NOSIGNAL)) == (long)length;
}

/* Takes the next line into `reply`. ONWARD_AGAIN if none has come and it may not wait. */
static int read_line(bool wait)
{
    char *end;
    while (!(end = memchr(self.input, '\n', self.buffered))) {
        if (self.buffered == sizeof self.input)
            return onward_fail(ONWARD_ERR_PROTOCOL,
                               "the launcher's PMI server sent too long a line");
        if (ONWARD_RETRY(poll(&(struct pollfd){server, POLLIN, 0}, 1, wait ? -1 : 0)) == 0)
            return ONWARD_AGAIN;
        long got = ONWARD_RETRY(
            recv(server, self.input + self.buffered, sizeof self.input - self.buffered, 0));
        if (got <= 0)
            return fail_gone();
        self.buffered += (size_t)got;
    }
    snprintf(self.reply, sizeof self.reply, " %.*s", (int)(end - self.input), self.input);
    self.buffered -= (size_t)(++end - self.input);
    memmove(self.input, end, self.buffered);
    return ONWARD_OK;
}

/* What the reply has after `key`, which is " name="; it ends at a space. */
static const char *field(const char *key)
{
    const char *at = strstr(self.reply, key);
    return at ? at + strlen(key) : "";
}

static int number(const char *text)
{
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static int check_reply(const char *command)
{
    const char *got = field(" cmd=");
    if (strcspn(got, " ") == strlen(command) && strncmp(got, command, strlen(command)) == 0 &&
        number(field(" rc=")) == 0)
        return ONWARD_OK;
    return onward_fail(
        ONWARD_ERR_PROTOCOL,
        "the launcher's PMI server answered \"%.200s\" in place of %s; see its messages",
        self.reply + 1, command);
}

/* read_line(), for any line but the end of the barrier, which may come at any time. */
static int read_reply(bool wait)
{
    static const char end[] = "barrier_out";
    int status = read_line(wait);
    if (status != ONWARD_OK || !self.in_barrier || strncmp(field(" cmd="), end, strlen(end)) != 0 ||
        (status = check_reply(end)) != ONWARD_OK)
        return status;
    self.in_barrier = false;
    return read_line(wait);
}

static int await(const char *command)
{
    int status = read_reply(true);
    return status == ONWARD_OK ? check_reply(command) : status;
}

/* The server answers at once. */
ONWARD_PRINTF(2, 3) static int ask(const char *answer, const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return send_line(line) ? await(answer) : fail_gone();
}

static int take_descriptor(void)
{
    struct stat file;
    int fd = number(getenv("PMI_FD"));
    if (fstat(fd, &file) != 0 || !S_ISSOCK(file.st_mode))
        return onward_fail(ONWARD_ERR_UNREACHABLE,
                           "PMI_FD is set, but descriptor %d is closed; have any wrapper leave it "
                           "open, or unset PMI_FD and PMI_SIZE to run this process alone",
                           fd);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    server = fd;
    self.rank = number(getenv("PMI_RANK"));
    self.size = number(getenv("PMI_SIZE"));
    return ONWARD_OK;
}

/* PMI_PORT is host:port. The server is always on this host, so the name needs no look-up. */
static int call_port(const char *address)
{
    const char *colon = strrchr(address, ':');
    struct sockaddr_in local = {.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)number(colon ? colon + 1 : NULL)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (server < 0 || ONWARD_RETRY(connect(server, (struct sockaddr *)&local, sizeof local)) != 0)
        return onward_fail_errno("cannot reach the launcher at PMI_PORT, %.100s (if its job is "
                                 "over, unset the variable)",
                                 address);
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int status = ask("initack", "cmd=initack pmiid=%d\n", number(getenv("PMI_ID")));
    for (int i = 0; i < 3 && status == ONWARD_OK; i++) { /* the size, the rank and a debug flag */
        status = await("set");
        self.size += number(field(" size="));
        self.rank += number(field(" rank="));
    }
    return status;
}

static int greet(void)
{
    /* Slurm refuses any later version. */
    int status = ask("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (status != ONWARD_OK || (status = ask("maxes", "cmd=get_maxes\n")) != ONWARD_OK)
        return status;
    int piece = (number(field(" vallen_max=")) - 1) / 2;
    self.piece = (size_t)(piece < PIECE_MAX ? piece : PIECE_MAX);
    if (piece < (int)sizeof(uint32_t) || self.rank < 0 || self.rank >= self.size)
        return onward_fail(ONWARD_ERR_PROTOCOL,
                           "the launcher's PMI server makes no sense: rank %d of %d, and%.200s",
                           self.rank, self.size, self.reply);
    if ((status = ask("appnum", "cmd=get_appnum\n")) != ONWARD_OK)
        return status;
    self.app_number = number(field(" appnum="));
    status = ask("my_kvsname", "cmd=get_my_kvsname\n");
    const char *store = field(" kvsname=");
    snprintf(self.store, sizeof self.store, "%.*s", (int)strcspn(store, " "), store);
    return status;
}

static void hang_up(void)
{
    int fd = atomic_exchange(&server, -1);
    if (fd >= 0)
        close(fd);
}

static bool has_descriptor(void)
{
    return getenv("PMI_FD") && getenv("PMI_RANK") && getenv("PMI_SIZE");
}

static int join(int *rank, int *size, struct onward_cpus *allowed)
{
    (void)allowed;
    self = (struct state){0};
    const char *port = getenv("PMI_PORT");
    int status = port && !has_descriptor() ? call_port(port) : take_descriptor();
    if (status == ONWARD_OK)
        status = greet();
    if (status != ONWARD_OK) {
        hang_up();
        return status;
    }
    /* A child must not speak in this rank's name. */
    unsetenv("PMI_FD");
    unsetenv("PMI_PORT");
    *rank = self.rank;
    *size = self.size;
    return ONWARD_OK;
}

static int on_readable(onward_event *watch, unsigned ready, void *argument)
{
    (void)ready, (void)argument;
    pthread_mutex_lock(&reading);
    int status = read_reply(false);
    if (status == ONWARD_OK)
        check_reply("silence");
    pthread_mutex_unlock(&reading);
    if (status == ONWARD_AGAIN)
        return 1;
    char why[300];
    snprintf(why, sizeof why, "%s", onward_last_error());
    onward_event_remove(watch);
    self.watch = NULL;
    self.gone = true;
    for (int rank = 0; rank < self.size; rank++)
        if (rank != self.rank)
            self.setup->lost(rank, why);
    return 1;
}

/* The launcher does not show the message, and drops what it has not yet read of the log. */
static bool abort_job(int status, const char *message)
{
    char line[40];
    onward_log("%s", message);
    poll(NULL, 0, 100);
    snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", status);
    /* Slurm stops listening once a host's last rank has exited, so wait for its answer: a signal.
     */
    if (send_line(line))
        ONWARD_RETRY(poll(&(struct pollfd){server, POLLRDHUP, 0}, 1, 2000));
    return true;
}

static int attach(const struct onward_boot_setup *setup)
{
    self.setup = setup;
    onward_keepalive_open(setup, getenv("SLURM_LAUNCH_NODE_IPADDR"), abort_job);
    return onward_watch_add(setup->context, server, ONWARD_READABLE | ONWARD_PASSIVE, on_readable,
                            NULL, &self.watch);
}

static int put(unsigned round, struct onward_blob mine)
{
    uint32_t length = (uint32_t)mine.length;
    size_t total = sizeof length + length;
    int status = ONWARD_OK;
    for (size_t start = 0; status == ONWARD_OK && start < total; start += self.piece) {
        char text[2 * PIECE_MAX + 1], *end = text;
        for (size_t at = start; at < total && at < start + self.piece; at++)
            end += sprintf(end, "%02x",
                           at < sizeof length
                               ? ((const unsigned char *)&length)[at]
                               : ((const unsigned char *)mine.data)[at - sizeof length]);
        status = ask("put_result", "cmd=put kvsname=%s key=onward-%x-%x-%zx value=%s\n", self.store,
                     round, self.rank, start, text);
    }
    return status;
}

/* Fetches the piece at `start`, and says how long it is. */
static int get_piece(unsigned round, int rank, size_t start, unsigned char piece[PIECE_MAX],
                     size_t *length)
{
    int status = ask("get_result", "cmd=get kvsname=%s key=onward-%x-%x-%zx\n", self.store, round,
                     rank, start);
    const char *text = field(" value=");
    *length = strspn(text, "0123456789abcdef") / 2;
    if (status == ONWARD_OK && (*length > PIECE_MAX || *length < (start ? 1 : sizeof(uint32_t))))
        status = onward_fail(ONWARD_ERR_PROTOCOL, "the launcher gave a malformed address");
    for (size_t i = 0; status == ONWARD_OK && i < *length; i++)
        piece[i] = (unsigned char)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return status;
}

static int get(unsigned round, int rank, struct onward_blob *blob)
{
    unsigned char first[PIECE_MAX];
    size_t got, more;
    uint32_t length;
    int status = get_piece(round, rank, 0, first, &got);
    if (status != ONWARD_OK)
        return status;
    memcpy(&length, first, sizeof length);
    if (length > BLOB_MAX)
        return onward_fail(ONWARD_ERR_PROTOCOL, "rank %d has another byte order", rank);
    size_t total = sizeof length + length;
    unsigned char *bytes = malloc(total + PIECE_MAX);
    if (!bytes)
        return onward_fail_errno("cannot keep a peer's address");
    memcpy(bytes, first, got);
    for (; status == ONWARD_OK && got < total; got += more)
        status = get_piece(round, rank, got, bytes + got, &more);
    if (status == ONWARD_OK)
        *blob = (struct onward_blob){memmove(bytes, bytes + sizeof length, length), length};
    else
        free(bytes);
    return status;
}

static void end_sleep(void *unused)
{
    (void)unused;
}

/* If the end of the barrier comes with the answer, the watch will never see it. */
static int fetch(unsigned round, int rank, struct onward_blob *blob)
{
    pthread_mutex_lock(&reading);
    bool was_in_barrier = self.in_barrier;
    int status = get(round, rank, blob);
    if (status == ONWARD_OK && self.buffered > 0)
        read_reply(false);
    bool ended = was_in_barrier && !self.in_barrier;
    pthread_mutex_unlock(&reading);
    if (ended)
        onward_post(self.setup->context, end_sleep, NULL);
    return status;
}

static bool barrier_is_over(void *argument)
{
    (void)argument;
    return !self.in_barrier || self.gone;
}

static int await_barrier(void)
{
    int status = onward_boot_wait(self.setup, barrier_is_over);
    return status == ONWARD_OK && self.gone ? fail_gone() : status;
}

static int publish(unsigned round, struct onward_blob mine)
{
    if (mine.length > BLOB_MAX)
        return onward_fail(ONWARD_ERR_ARGUMENT, "a rank may publish %d bytes at once, not %zu",
                           BLOB_MAX, mine.length);
    int status = await_barrier(); /* a callback's error may have cut the last one short */
    if (status != ONWARD_OK)
        return status;
    pthread_mutex_lock(&reading);
    if (mine.data)
        status = put(round, mine);
    if (status == ONWARD_OK && !send_line("cmd=barrier_in\n"))
        status = fail_gone();
    self.in_barrier = status == ONWARD_OK;
    pthread_mutex_unlock(&reading);
    return status == ONWARD_OK ? await_barrier() : status;
}

static void leave(bool finalized)
{
    onward_keepalive_close(finalized);
    onward_event_remove(self.watch);
    /* An end without this is how the launcher learns of a failure. */
    if (finalized && !self.in_barrier)
        ask("finalize_ack", "cmd=finalize\n");
    hang_up();
    self = (struct state){0};
}

static int app_number(void)
{
    return self.app_number < 0 ? 0 : self.app_number;
}

static int query(void)
{
    if (has_descriptor() || (getenv("PMI_PORT") && getenv("PMI_ID")))
        return ONWARD_OK;
    return onward_fail(ONWARD_ERR_UNSUPPORTED, "no launcher has set PMI_FD or PMI_PORT");
}

static const struct onward_boot operations = {
    .size = sizeof operations,
    .join = join,
    .attach = attach,
    .leave = leave,
    .abort = abort_job,
    .app_number = app_number,
    .publish = publish,
    .fetch = fetch,
};

ONWARD_COMPONENT(boot, pmi) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "boot",
    .name = "pmi",
    .version = PACKAGE_VERSION,
    .summary = "Wire-up under MPICH's mpiexec, Flux and srun --mpi=pmi2",
    .priority = 40,
    .query = query,
    .ops = &operations,
};
