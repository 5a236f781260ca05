/* A rank's messages to itself. They wait in a buffer until the next pass, since a send may not
 * deliver; a hook empties it, and costs nothing while it is empty. */
#include <onward/component.h>

#include <stdlib.h>

enum { CAPACITY = 256 << 10, MAX_PAYLOAD = 64 << 10 };

struct record {
    struct onward_header header;
    size_t length;
    char payload[];
};

struct self {
    const struct onward_btl_setup *setup;
    onward_callback *hook;
    size_t read, written;
    _Alignas(struct record) char buffer[CAPACITY];
};

static size_t size_of(size_t length)
{
    const size_t unit = _Alignof(struct record);
    return sizeof(struct record) + (length + unit - 1) / unit * unit;
}

static int deliver(onward_callback *hook, void *state)
{
    struct self *self = state;
    const struct onward_btl_setup *setup = self->setup;
    int events = 0;
    /* What these deliveries send in turn waits for the next pass. */
    for (size_t end = self->written; self->read < end; events++) {
        const struct record *record = (const void *)(self->buffer + self->read);
        self->read += size_of(record->length);
        setup->deliver(setup->owner, setup->rank, record->header, record->payload, record->length);
    }
    if (self->read == self->written) {
        self->read = self->written = 0;
        onward_callback_activate(hook, false);
    }
    return events;
}

static int stay_awake(void *state)
{
    (void)state;
    return ONWARD_AGAIN;
}

static bool self_reaches(enum onward_distance distance, bool named)
{
    (void)named;
    return distance == ONWARD_SAME_PROCESS;
}

static int self_open(const struct onward_btl_setup *setup, bool named,
                     struct onward_btl_endpoint *endpoint)
{
    (void)named;
    struct self *self = malloc(sizeof *self);
    if (!self)
        return onward_fail_errno("cannot make the buffer for messages to self");
    self->setup = setup;
    self->read = self->written = 0;
    struct onward_callback_spec spec = {
        .poll = deliver, .arm = stay_awake, .argument = self, .hook = true};
    int status = onward_callback_add(setup->context, &spec, &self->hook);
    if (status == ONWARD_OK)
        *endpoint = (struct onward_btl_endpoint){.state = self, .max_payload = MAX_PAYLOAD};
    else
        free(self);
    return status;
}

static int self_connect(void *state, int peer, struct onward_blob address, void **link)
{
    (void)peer;
    (void)address;
    *link = state;
    return ONWARD_OK;
}

static int self_send(void *link, struct onward_header header, const void *payload, size_t length,
                     unsigned flags)
{
    struct self *self = link;
    (void)flags;
    if (size_of(length) > CAPACITY - self->written)
        return ONWARD_AGAIN;
    struct record *record = (void *)(self->buffer + self->written);
    record->header = header;
    record->length = length;
    onward_copy(record->payload, payload, length);
    if (self->written == 0)
        onward_callback_activate(self->hook, true);
    self->written += size_of(length);
    return ONWARD_OK;
}

static void self_close(void *state)
{
    struct self *self = state;
    onward_callback_remove(self->hook);
    free(self);
}

static const struct onward_btl btl = {
    .size = sizeof btl,
    .traits = ONWARD_BTL_SHARES_MEMORY,
    .reaches = self_reaches,
    .open = self_open,
    .connect = self_connect,
    .send = self_send,
    .close = self_close,
};

ONWARD_COMPONENT(btl, self) = {
    .abi = ONWARD_COMPONENT_ABI,
    .framework = "btl",
    .name = "self",
    .version = PACKAGE_VERSION,
    .summary = "A rank's messages to itself",
    .priority = 100,
    .ops = &btl,
};
