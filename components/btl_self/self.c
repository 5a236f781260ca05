/* A rank's messages to itself. They wait in a buffer until the next poll, since a send may not
 * deliver. */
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
    size_t read, written;
    _Alignas(struct record) char buffer[CAPACITY];
};

static size_t size_of(size_t length)
{
    const size_t unit = _Alignof(struct record);
    return sizeof(struct record) + (length + unit - 1) / unit * unit;
}

static int self_poll(void *state, enum onward_direction direction)
{
    struct self *self = state;
    const struct onward_btl_setup *setup = self->setup;
    int events = 0;
    (void)direction;
    /* What these deliveries send in turn waits for the next poll. */
    for (size_t end = self->written; self->read < end; events++) {
        const struct record *record = (const void *)(self->buffer + self->read);
        self->read += size_of(record->length);
        setup->deliver(setup->owner, setup->rank, record->header, record->payload, record->length);
    }
    if (self->read == self->written)
        self->read = self->written = 0;
    return events;
}

static int self_arm(void *state)
{
    const struct self *self = state;
    return self->written ? ONWARD_AGAIN : ONWARD_OK;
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
    *endpoint = (struct onward_btl_endpoint){.state = self, .max_payload = MAX_PAYLOAD};
    return ONWARD_OK;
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
    self->written += size_of(length);
    return ONWARD_OK;
}

static const struct onward_btl btl = {
    .size = sizeof btl,
    .traits = ONWARD_BTL_SHARES_MEMORY,
    .reaches = self_reaches,
    .open = self_open,
    .connect = self_connect,
    .send = self_send,
    .poll = self_poll,
    .arm = self_arm,
    .close = free,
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
