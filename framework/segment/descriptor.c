#include <errno.h>
#include <onward/segment.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

bool onward_descriptor_send(int socket, struct onward_blob to, struct onward_blob note, int fd)
{
    union rights rights = {.space = {0}};
    rights.header.cmsg_len = CMSG_LEN(sizeof fd);
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&rights.header), &fd, sizeof fd);
    struct msghdr message = {.msg_name = (void *)to.data,
                             .msg_namelen = (socklen_t)to.length,
                             .msg_iov = &(struct iovec){(void *)note.data, note.length},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    ssize_t sent;
    do
        sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent >= 0;
}

int onward_descriptor_receive(int socket, void *note, size_t length)
{
    int fd = -1;
    union rights rights = {.space = {0}};
    /* With room for exactly one descriptor, the kernel closes any more. */
    struct msghdr message = {.msg_iov = &(struct iovec){note, length},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_LEN(sizeof fd)};
    ssize_t received;
    do
        received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    while (received < 0 && errno == EINTR);
    if (received < 0)
        return -1;
    if (rights.header.cmsg_type == SCM_RIGHTS && rights.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(&rights.header), sizeof fd);
    if (fd >= 0 && (size_t)received == length)
        return fd;
    if (fd >= 0)
        close(fd);
    errno = message.msg_flags & MSG_CTRUNC ? EMFILE : received == 0 ? ECONNRESET : EBADMSG;
    return -1;
}

int onward_descriptor_request(int socket, struct onward_blob to, struct onward_blob note)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return -1;
    bool sent = onward_descriptor_send(socket, to, note, pair[1]);
    close(pair[1]);
    int fd = sent ? onward_descriptor_receive(pair[0], &(char){0}, 1) : -1;
    close(pair[0]);
    return fd;
}

void onward_descriptor_answer(int request, int fd)
{
    if (fd >= 0)
        onward_descriptor_send(request, (struct onward_blob){0}, (struct onward_blob){"", 1}, fd);
    close(request);
}
