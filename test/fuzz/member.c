/* A rank's side of the launcher's protocol, and the wire-up that runs over it. The input plays the
 * launcher, at the far end of a socket pair. The source is included so as to start past the hello:
 * what the launcher's variable names is only parsed, never opened. */
#include "../../components/boot_local/boot_local.c" // NOLINT(bugprone-suspicious-include)
#include "boot/hosts.h"
#include "btl/routes.h"
#include "frames.h"

enum { RANKS = 3 };

void check_launch_bounds(const uint8_t *data, size_t size);

static struct input input;
static int far_end;

/* The answer to an exchange. The other ranks say what this one did, give or take. */
static void answer(struct onward_launch_frame mine)
{
    static char bytes[sizeof(struct onward_launch_header) + RANKS * 2048];
    char *end = bytes + sizeof(struct onward_launch_header);
    for (int rank = 0; rank < RANKS; rank++) {
        struct onward_launch_header header = {ONWARD_LAUNCH_BLOB, 0, mine.length};
        char *blob = memcpy(end + sizeof header, mine.data, mine.length);
        unsigned change = rank == self.rank ? 0 : pick(&input, 4);
        if (change == 1)
            header.length = take(&input, blob, pick(&input, 256));
        if (change == 2 && mine.length > 0)
            take(&input, blob + pick(&input, 256) % mine.length, 1);
        memcpy(end, &header, sizeof header);
        end = blob + header.length;
    }
    size_t length = (size_t)(end - bytes);
    struct onward_launch_header header = {ONWARD_LAUNCH_GATHERED, 0, length - sizeof header};
    send(far_end, memcpy(bytes, &header, sizeof header), length, MSG_NOSIGNAL);
}

static int launcher_acts(onward_callback *callback, void *unused)
{
    (void)callback, (void)unused;
    char bytes[2000];
    ssize_t got = recv(far_end, bytes, sizeof bytes, 0);
    struct onward_launch_frame frame;
    if (input.left == 0)
        shutdown(far_end, SHUT_WR);
    else if (got > 0 && onward_launch_decode(bytes, (size_t)got, &frame) == ONWARD_OK &&
             pick(&input, 8))
        answer(frame);
    else
        send_something(far_end, &input);
    return 1;
}

static void lost(int rank, const char *why)
{
    assert(rank >= 0 && rank < self.size && rank != self.rank);
    touch(why, strlen(why));
}

static void report(void)
{
}

/* Two transports, which refuse an address that is not their own. */

static bool mock_reaches(enum onward_distance distance, bool named)
{
    (void)distance, (void)named;
    return true;
}

static int mock_open(const struct onward_btl_setup *setup, bool named,
                     struct onward_btl_endpoint *endpoint)
{
    (void)setup, (void)named;
    *endpoint =
        (struct onward_btl_endpoint){.max_payload = ONWARD_BTL_FRAGMENT_MIN, .address_length = 1};
    return pick(&input, 8) == 1 ? onward_fail(ONWARD_ERR_SYSTEM, "cannot open") : ONWARD_OK;
}

static int mock_connect(void *state, int peer, struct onward_blob address, void **link)
{
    assert(peer >= 0 && peer < self.size);
    touch(address.data, address.length);
    *link = state;
    return address.length == 1 && !*(const char *)address.data
               ? ONWARD_OK
               : onward_fail(ONWARD_ERR_PROTOCOL, "bad address");
}

static void mock_close(void *state)
{
    (void)state;
}

static onward_framework *mocks;

/* The linker sends calls here, and this is where routes.c finds its transports. */
__typeof__(onward_framework_candidate) __real_onward_framework_candidate;
const struct onward_candidate *__wrap_onward_framework_candidate(onward_framework *framework,
                                                                 size_t index)
{
    static const struct onward_btl mock = {.size = sizeof mock,
                                           .reaches = mock_reaches,
                                           .open = mock_open,
                                           .connect = mock_connect,
                                           .disconnect = mock_close,
                                           .close = mock_close};
    static const struct onward_component components[] = {{.name = "a", .ops = &mock},
                                                         {.name = "b", .ops = &mock}};
    static const struct onward_candidate both[] = {{&components[0], 2}, {&components[1], 1}};
    if (framework != mocks)
        return __real_onward_framework_candidate(framework, index);
    return index < COUNT(both) ? &both[index] : NULL;
}

static void wire_up(onward_context *context)
{
    struct ow_hosts hosts = {.rank = self.rank, .size = self.size};
    struct ow_store store = {&operations, self.rank, self.size};
    if (ow_hosts_exchange(&hosts, &store) == ONWARD_OK) {
        struct ow_routes routes = {.setup = {context, self.rank, self.size, 0, hosts.leaders}};
        int status = ow_routes_open(&routes, mocks, &store);
        for (int rank = 0; rank < self.size; rank++)
            assert(hosts.leaders[rank] <= rank && (status != 0 || ow_transport_to(&routes, rank)));
        ow_routes_close(&routes);
        ow_routes_free(&routes);
    }
    free(hosts.leaders);
}

/* Mostly the true one. */
static void welcome(void)
{
    struct {
        struct onward_launch_header header;
        struct onward_cpus cpus;
    } frame = {{ONWARD_LAUNCH_WELCOME, RANKS, sizeof frame.cpus}};
    if (pick(&input, 8) == 1)
        take(&input, &frame.header, sizeof frame.header);
    send(far_end, &frame, sizeof frame, MSG_NOSIGNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct onward_framework_spec mock_spec = {.name = "mock", .no_components = true};
    static struct onward_boot_setup setup = {.lost = lost, .report = report};
    if (!mocks) {
        struct onward_callback_spec spec = {.poll = launcher_acts};
        onward_callback *callback;
        assert(onward_framework_open(&mock_spec, &mocks) == ONWARD_OK &&
               onward_context_create(ONWARD_THREAD_SINGLE, &setup.context) == ONWARD_OK &&
               onward_callback_add(setup.context, &spec, &callback) == ONWARD_OK);
    }
    check_launch_bounds(data, size);
    input = (struct input){data, size};
    int pair[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    link_fd = pair[0];
    far_end = pair[1];
    welcome();
    struct onward_cpus allowed;
    if (await_welcome(pick(&input, RANKS + 1), &allowed) == ONWARD_OK && self.launched) {
        assert(self.rank < self.size && attach(&setup) == ONWARD_OK);
        wire_up(setup.context);
    }
    leave(true);
    close(far_end);
    return 0;
}
