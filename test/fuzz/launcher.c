/* The launcher's side of its protocol. The input is a script for three ranks, which send a
 * hello to this process's own launcher and may then say anything. */
#include "../../tools/run/run.h"
#include "frames.h"

#include <unistd.h>

enum { RANKS = 3 };

/* What links.c needs of the rest of the launcher. */

int must(int result, const char *what)
{
    assert(result >= 0 && what);
    return result;
}

void *must_have(void *memory)
{
    assert(memory);
    return memory;
}

void append(struct onward_launch_buffer *buffer, const void *bytes, size_t length)
{
    assert(onward_launch_reserve(buffer, length));
    if (length)
        memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
}

void say(const char *format, ...)
{
    (void)format;
}

void guard_member(int rank, pid_t member)
{
    assert(rank >= 0 && rank < RANKS && member >= 0);
}

pid_t inspect_process(pid_t pid, unsigned long *flags)
{
    (void)pid;
    *flags = 0;
    return 0;
}

bool runs_onward_program(pid_t pid)
{
    (void)pid;
    return false;
}

void rank_failed(struct job *job, struct rank *rank)
{
    rank->failed_at = 1;
    job->broken = true;
}

static uint64_t contact[ONWARD_CONTACT_FIELDS];

struct caller {
    int fd;
    bool admissible;
    struct onward_launch_buffer heard;
};

static void hang_up(struct caller *caller)
{
    if (caller->fd >= 0)
        close(caller->fd);
    onward_launch_free(&caller->heard);
    caller->fd = -1;
}

/* Mostly with the true hello. */
static void send_hello(struct caller *caller, uint64_t rank, struct input *input)
{
    struct onward_launch_hello hello = {contact[ONWARD_CONTACT_SECRET], rank};
    size_t length = sizeof hello;
    unsigned flaw = pick(input, 16);
    if (flaw == 1)
        hello.secret ^= 1U + pick(input, 256);
    if (flaw == 2)
        take(input, &hello.rank, sizeof hello.rank);
    if (flaw == 3)
        length = pick(input, sizeof hello);
    int pair[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *pair)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&hello, length},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof *pair), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &pair[1], sizeof *pair);
    if (flaw == 4)
        message.msg_controllen = 0;
    assert(sendmsg((int)contact[ONWARD_CONTACT_DESCRIPTOR], &message, 0) >= 0);
    close(pair[1]);
    hang_up(caller);
    caller->fd = pair[0];
    caller->admissible = flaw != 1 && flaw != 3 && hello.rank < RANKS;
}

/* Whatever it was told, the launcher speaks only sense, and only to the job. */
static void hear(struct caller *caller)
{
    static char bytes[1 << 16];
    for (ssize_t got; (got = recv(caller->fd, bytes, sizeof bytes, 0)) > 0;)
        append(&caller->heard, bytes, (size_t)got);
    assert(caller->admissible || caller->heard.length == 0);
    struct onward_launch_frame frame;
    struct onward_blob all[RANKS];
    int status;
    while ((status = onward_launch_decode(caller->heard.bytes, caller->heard.length, &frame)) ==
           0) {
        assert(frame.kind >= ONWARD_LAUNCH_WELCOME);
        assert(frame.kind != ONWARD_LAUNCH_GATHERED ||
               onward_launch_split(frame.data, frame.length, all, RANKS));
        onward_launch_drop(&caller->heard, frame.extent);
    }
    assert(status == ONWARD_AGAIN);
}

/* An exchange needs every rank's part, which would take a long script otherwise. */
static void exchange(struct caller *callers, struct input *input)
{
    static const char zeros[100000];
    for (int i = 0; i < RANKS; i++) {
        struct onward_launch_header header = {ONWARD_LAUNCH_BLOB, 0,
                                              pick(input, 3) * sizeof zeros / 2};
        if (callers[i].fd >= 0 && send(callers[i].fd, &header, sizeof header, MSG_NOSIGNAL) > 0)
            send(callers[i].fd, zeros, header.length, MSG_NOSIGNAL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!contact[ONWARD_CONTACT_VERSION])
        assert(links_open() >= 0 &&
               onward_launch_parse_contact(getenv(ONWARD_LAUNCH_VARIABLE), contact));
    struct input input = {data, size};
    struct job job = {.size = RANKS, .ranks = calloc(RANKS, sizeof *job.ranks)};
    struct caller callers[RANKS];
    for (int i = 0; i < RANKS; i++) {
        job.ranks[i].link = -1;
        callers[i] = (struct caller){.fd = -1};
    }
    for (unsigned rank = 0; rank < RANKS && pick(&input, 8) != 1; rank++) {
        send_hello(&callers[rank], rank, &input);
        links_serve(&job);
    }
    for (; input.left > 0; links_serve(&job)) {
        unsigned rank = pick(&input, RANKS), action = pick(&input, 8);
        if (action == 0)
            send_hello(&callers[rank], rank, &input);
        else if (action == 1)
            hang_up(&callers[rank]);
        else if (action == 2)
            job.ranks[rank].handled = job.ranks[rank].failed_at;
        else if (action == 3)
            exchange(callers, &input);
        else if (action == 4 && callers[rank].fd >= 0)
            hear(&callers[rank]);
        else if (callers[rank].fd >= 0)
            send_something(callers[rank].fd, &input);
    }
    for (int i = 0; i < RANKS; i++)
        hang_up(&callers[i]);
    links_serve(&job);
    for (int i = 0; i < RANKS; i++) {
        assert(job.ranks[i].link < 0);
        onward_launch_free(&job.ranks[i].blob);
        free(job.ranks[i].abort_message);
    }
    free(job.ranks);
    return 0;
}
