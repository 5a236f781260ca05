#include "witness.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

static int new_socket(const union ip_address *address)
{
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int give_up(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int witness_listen(union ip_address *address)
{
    socklen_t length = sizeof *address;
    address->v4.sin_port = 0; /* in the same place for IPv6 */
    int fd = new_socket(address);
    if (fd >= 0 && (bind(fd, &address->any, length) != 0 || listen(fd, INT32_MAX) != 0 ||
                    getsockname(fd, &address->any, &length) != 0))
        return give_up(fd);
    return fd;
}

bool witness_hang_up(int listener)
{
    int call = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (call < 0)
        return errno == EAGAIN || errno == ECONNABORTED;
    close(call);
    return true;
}

int witness_call(const union ip_address *address, int64_t patience)
{
    int on = 1, milliseconds = (int)(patience / ONWARD_MILLISECOND);
    int seconds = milliseconds / 8000 + 1;
    int fd = new_socket(address);
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) != 0 ||
                    setsockopt(fd, SOL_TCP, TCP_KEEPIDLE, &seconds, sizeof(int)) != 0 ||
                    setsockopt(fd, SOL_TCP, TCP_KEEPINTVL, &seconds, sizeof(int)) != 0 ||
                    setsockopt(fd, SOL_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof(int)) != 0 ||
                    (connect(fd, &address->any, sizeof *address) != 0 && errno != EINPROGRESS)))
        return give_up(fd);
    return fd;
}

int witness_outcome(int call)
{
    char byte;
    if (recv(call, &byte, 1, 0) >= 0)
        return WITNESS_HUNG_UP;
    return errno == EAGAIN ? 0 : errno;
}
