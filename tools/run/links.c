/* The launcher's side of the protocol. It never blocks on a rank. */
#include "run.h"

#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* epoll lists links in the order in which they became ready, and so tells who failed first. */
static int poller, contact;
static uint64_t secret;

static void watch(int operation, int fd, uint32_t events, struct rank *rank)
{
    struct epoll_event event = {.events = events, .data.ptr = rank};
    must(epoll_ctl(poller, operation, fd, &event), "watch a socket");
}

int links_open(void)
{
    uint64_t random[2];
    must((int)getrandom(random, sizeof random, 0), "get random numbers");
    secret = random[0];
    struct sockaddr_un address;
    socklen_t length = onward_launch_address(random[1], &address);
    contact = must(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket");
    must(bind(contact, (struct sockaddr *)&address, length), "name a socket");
    int inherited = must(socket(AF_UNIX, SOCK_DGRAM, 0), "make a socket");
    must(connect(inherited, (struct sockaddr *)&address, length), "connect a socket");

    struct stat file;
    char text[ONWARD_CONTACT_FIELDS * 17 + 1];
    must(fstat(inherited, &file), "inspect a socket");
    snprintf(text, sizeof text, "%x:%x:%jx:%" PRIx64 ":%" PRIx64 ":", ONWARD_LAUNCH_VERSION,
             inherited, (uintmax_t)file.st_ino, random[1], secret);
    must(setenv(ONWARD_LAUNCH_VARIABLE, text, 1), "set a variable");
    poller = must(epoll_create1(EPOLL_CLOEXEC), "watch sockets");
    watch(EPOLL_CTL_ADD, contact, EPOLLIN, NULL);
    return poller;
}

static void append_frame(struct onward_launch_buffer *buffer, enum onward_launch_kind kind,
                         int value, const void *data, size_t length)
{
    append(buffer, &(struct onward_launch_header){kind, value, length},
           sizeof(struct onward_launch_header));
    append(buffer, data, length);
}

static void flush(struct rank *rank, bool was_stuck)
{
    struct onward_launch_buffer *unsent = &rank->unsent;
    ssize_t sent = send(rank->link, unsent->bytes, unsent->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN) /* reading will find a broken link */
        onward_launch_drop(unsent, sent < 0 ? unsent->length : (size_t)sent);
    bool stuck = unsent->length > 0;
    if (!stuck)
        onward_launch_free(unsent);
    if (stuck != was_stuck)
        watch(EPOLL_CTL_MOD, rank->link, stuck ? EPOLLIN | EPOLLOUT : EPOLLIN, rank);
}

void link_tell(struct rank *rank, enum onward_launch_kind kind, int value, const void *data,
               size_t length)
{
    if (rank->link < 0)
        return;
    bool stuck = rank->unsent.length > 0;
    append_frame(&rank->unsent, kind, value, data, length);
    flush(rank, stuck);
}

static void gather(struct job *job, struct rank *rank, const struct onward_launch_frame *frame)
{
    append_frame(&rank->blob, ONWARD_LAUNCH_BLOB, 0, frame->data, frame->length);
    if (++job->waiting < job->size || job->broken)
        return;
    struct onward_launch_buffer all = {0};
    for (rank = job->ranks; rank < job->ranks + job->size; rank++) {
        append(&all, rank->blob.bytes, rank->blob.length);
        onward_launch_free(&rank->blob);
    }
    job->waiting = 0;
    for (rank = job->ranks; rank < job->ranks + job->size; rank++)
        link_tell(rank, ONWARD_LAUNCH_GATHERED, 0, all.bytes, all.length);
    onward_launch_free(&all);
}

/* False if the rank may not say this. */
static bool obey(struct job *job, struct rank *rank, const struct onward_launch_frame *frame)
{
    switch (frame->kind) {
    case ONWARD_LAUNCH_SURVIVE:
        rank->survives = true;
        return true;
    case ONWARD_LAUNCH_BLOB:
        if (rank->blob.length)
            return false;
        gather(job, rank, frame);
        return true;
    case ONWARD_LAUNCH_REPORTED:
        rank->owes_report = false;
        return true;
    case ONWARD_LAUNCH_LEAVE:
        rank->stage = frame->value ? STAGE_FINALIZED : STAGE_QUIT;
        return true;
    case ONWARD_LAUNCH_ABORT:
        if (!rank->abort_message) {
            rank->abort_message = must_have(strndup(frame->data, frame->length));
            rank->abort_status = frame->value & 0xff ? frame->value & 0xff : EXIT_FAILURE;
        }
        rank_failed(job, rank);
        return true;
    default:
        return false;
    }
}

static void close_link(struct job *job, struct rank *rank)
{
    watch(EPOLL_CTL_DEL, rank->link, 0, rank);
    close(rank->link);
    rank->link = -1;
    rank->owes_report = false;
    onward_launch_free(&rank->received);
    onward_launch_free(&rank->unsent);
    if (rank->stage != STAGE_FINALIZED)
        rank_failed(job, rank);
    guard_member((int)(rank - job->ranks), 0);
}

static void receive(struct job *job, struct rank *rank)
{
    struct onward_launch_buffer *input = &rank->received;
    while (rank->link >= 0) {
        char bytes[65536];
        ssize_t length = recv(rank->link, bytes, sizeof bytes, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        append(input, bytes, length < 0 ? 0 : (size_t)length);
        struct onward_launch_frame frame;
        int status;
        while ((status = onward_launch_decode(input->bytes, input->length, &frame)) == ONWARD_OK &&
               obey(job, rank, &frame))
            onward_launch_drop(input, frame.extent);
        if (status != ONWARD_AGAIN || input->length > sizeof bytes + ONWARD_LAUNCH_BLOB_MAX) {
            say("rank %d wrote nonsense to its link; did it use a descriptor that it had closed?",
                (int)(rank - job->ranks));
            length = 0;
        }
        if (length <= 0 || rank->stage != STAGE_JOINED)
            close_link(job, rank);
    }
}

/* Whether another Onward program stands between the launcher and this one. A wrapper is not linked
 * with Onward, and a copy that fork() made is the same program. */
static bool has_onward_parent(const struct rank *rank, pid_t pid)
{
    bool another = false;
    for (unsigned long flags = 0; pid != rank->pid;) {
        pid = inspect_process(pid, &flags);
        if (pid <= 1 || pid == getpid())
            return false;
        another |= !(flags & PF_FORKNOEXEC);
        if (another && runs_onward_program(pid))
            return true;
    }
    return false;
}

/* A rank's place goes to the first process that asks, unless it is an Onward program's child. A
 * script may run another once that one has finalized and gone. Any that asks meanwhile is the
 * member's child. A child is a job of its own. */
static bool admit(struct job *job, struct rank *rank, int link)
{
    struct ucred peer;
    if (getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    receive(job, rank);
    bool taken = rank->member && rank->member != peer.pid &&
                 (rank->reaped || kill(rank->member, 0) == 0 || errno == EPERM);
    if (!taken && has_onward_parent(rank, peer.pid)) {
        taken = true;
        rank->refused_child = rank->stage == STAGE_OUTSIDE;
    }
    if (!taken && (rank->reaped || rank->failed_at || rank->link >= 0))
        return false;
    struct onward_launch_buffer welcome = {0};
    append_frame(&welcome, ONWARD_LAUNCH_WELCOME, taken ? 0 : job->size, &job->allowed,
                 sizeof job->allowed);
    send(link, welcome.bytes, welcome.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    onward_launch_free(&welcome);
    if (taken)
        return false;
    rank->member = peer.pid;
    rank->joins++;
    rank->refused_child = false;
    rank->stage = STAGE_JOINED;
    rank->survives = false;
    rank->link = link;
    guard_member((int)(rank - job->ranks), peer.pid);
    watch(EPOLL_CTL_ADD, link, EPOLLIN, rank);
    /* It would otherwise wait for a rank whose loss the others have been told of. */
    for (int other = 0; other < job->size; other++)
        if (job->ranks[other].handled)
            link_tell(rank, ONWARD_LAUNCH_LOST, other, "it has ended", strlen("it has ended"));
    return true;
}

static void answer_contact(struct job *job)
{
    struct onward_launch_hello hello;
    int link = onward_descriptor_receive(contact, &hello, sizeof hello);
    if (link < 0)
        return;
    if (hello.secret == secret && hello.rank == ONWARD_LAUNCH_NO_RANK) {
        int made = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        onward_descriptor_answer(link, made);
        if (made >= 0)
            close(made);
    } else if (hello.secret != secret || hello.rank >= (uint64_t)job->size ||
               !admit(job, &job->ranks[hello.rank], link)) {
        close(link);
    }
}

void links_serve(struct job *job)
{
    static struct epoll_event events[ONWARD_LAUNCH_RANKS_MAX + 1];
    int count = epoll_wait(poller, events, job->size + 1, 0);
    for (int i = 0; i < count; i++) {
        struct rank *rank = events[i].data.ptr;
        if (!rank) {
            answer_contact(job);
            continue;
        }
        if (rank->unsent.length)
            flush(rank, true);
        receive(job, rank);
    }
}
