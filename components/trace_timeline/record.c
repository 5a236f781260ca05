/* Events come one at a time, so nothing here takes a lock. The ring keeps the latest records. */
#include "record.h"

#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

enum { NAME_SLOTS = 4096, GROUP_SLOTS = 4096, GROUP_PROBES = 8, NAME_MAX_LENGTH = 255 };

/* A loop that only polls would fill the ring within a second, so it becomes one span. */
#define REPEAT_GAP ONWARD_MICROSECOND
#define THREAD_NAME_LIFE ONWARD_MILLISECOND

static struct {
    struct part *part;
    int64_t zero, latest;
    size_t slot; /* of the ring, for the next record */
    /* What has happened since the latest record, if that is a span with nothing inside. */
    enum { OTHER, BEGUN, EMPTY_ENDED, REPEAT_BEGUN } step;
    size_t names_used, name_count;
    uint16_t name_slots[NAME_SLOTS]; /* a hash table of offsets */
    struct named_group {
        uint64_t id;
        uint16_t name; /* 0 in a free slot */
    } groups[GROUP_SLOTS];
} recorder;

void record_into(struct part *part, int64_t zero)
{
    memset(&recorder, 0, sizeof recorder);
    recorder.part = part;
    recorder.zero = zero;
    recorder.names_used = 1;
}

/* A program may make up names without end, so those get only the first half of the room. */
enum author { LIBRARY = 1, PROGRAM = 2 };

/* Offset 0 is the empty name, which also stands for any that there is no room for. */
static uint16_t intern(const char *text, enum author author)
{
    size_t length = 0, slot = 0;
    for (; text && text[length] && length < NAME_MAX_LENGTH; length++)
        slot = slot * 31 + (unsigned char)text[length];
    if (!length)
        return 0;
    char *names = recorder.part->names;
    for (uint16_t name; (name = recorder.name_slots[slot % NAME_SLOTS]); slot++)
        if (strncmp(names + name, text, length) == 0 && !names[name + length])
            return name;
    if (recorder.names_used + length >= NAMES_SIZE / author ||
        recorder.name_count >= NAME_SLOTS / 2 / author)
        return 0;
    uint16_t name = recorder.name_slots[slot % NAME_SLOTS] = (uint16_t)recorder.names_used;
    memcpy(names + name, text, length);
    recorder.names_used += length + 1;
    recorder.name_count++;
    return name;
}

/* A program may rename a thread at any time. */
static uint16_t thread_name(int64_t now)
{
    static _Thread_local struct {
        int64_t stale_at;
        uint16_t name;
    } own;
    if (now >= own.stale_at) {
        char text[16] = "";
        prctl(PR_GET_NAME, text);
        own.name = intern(text, PROGRAM);
        own.stale_at = now + THREAD_NAME_LIFE;
    }
    return own.name;
}

/* Its own slot, or else a free one, or else another's. Nothing says when a group is freed, so the
 * table forgets names as it fills. */
static struct named_group *slot_of(uint64_t id)
{
    size_t home = (size_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    struct named_group *group = NULL;
    for (size_t probe = 0; probe < GROUP_PROBES && (!group || (group->name && group->id != id));
         probe++)
        group = &recorder.groups[(home + probe) % GROUP_SLOTS];
    return group;
}

static uint16_t group_name(const struct onward_trace_transfer *transfer)
{
    const struct named_group *group = slot_of(transfer->group_id);
    bool has_group = transfer->purpose <= ONWARD_TRACE_COLLECTIVE && transfer->context_id == 0;
    return has_group && group->id == transfer->group_id ? group->name : 0;
}

static int64_t stamp(const struct onward_trace_event *event)
{
    return recorder.latest = MAX(event->time - recorder.zero, recorder.latest + SPACING);
}

static struct record describe(const struct onward_trace_event *event, enum record_kind kind)
{
    return (struct record){.time = stamp(event),
                           .thread = (uint32_t)event->thread,
                           .thread_name = thread_name(event->time),
                           .kind = (uint8_t)kind,
                           .helper = event->helper};
}

/* The release keeps a record's stores ahead of its count. Its reader comes after this process has
 * unlocked the part, or died. */
static void set_count(_Atomic uint64_t *count, uint64_t value)
{
    atomic_store_explicit(count, value, memory_order_release);
}

static void append(const struct record *record)
{
    struct part *part = recorder.part;
    part->ring[recorder.slot] = *record;
    recorder.slot = recorder.slot + 1 == part->capacity ? 0 : recorder.slot + 1;
    set_count(&part->recorded, part->recorded + 1);
}

static struct record *latest_record(void)
{
    return &recorder.part->ring[(recorder.slot ? recorder.slot : recorder.part->capacity) - 1];
}

static void begin_span(const struct onward_trace_event *event, enum record_kind kind)
{
    struct part *part = recorder.part;
    if (part->open_count == OPEN_MAX) {
        part->refused++;
        recorder.step = OTHER;
        return;
    }
    struct record *span = &part->open[part->open_count];
    *span = describe(event, kind);
    span->name = kind == CALL ? intern(event->call, LIBRARY) : 0;
    set_count(&part->open_count, part->open_count + 1);
    const struct record *before = latest_record();
    bool repeat = recorder.step == EMPTY_ENDED && before->kind == kind &&
                  before->name == span->name && before->thread == span->thread &&
                  span->time - before->span.end < REPEAT_GAP;
    recorder.step = repeat ? REPEAT_BEGUN : BEGUN;
}

static void end_span(const struct onward_trace_event *event, enum record_kind kind)
{
    struct part *part = recorder.part;
    size_t count = part->open_count, after = count;
    while (after && (part->open[after - 1].kind != kind ||
                     part->open[after - 1].thread != (uint32_t)event->thread))
        after--;
    if (!after)
        return;
    struct record *span = &part->open[after - 1];
    bool empty = after == count && (recorder.step == BEGUN || recorder.step == REPEAT_BEGUN);
    if (empty && recorder.step == REPEAT_BEGUN) {
        latest_record()->span.end = stamp(event);
        latest_record()->span.repeats++;
        latest_record()->span.events += event->events;
    } else {
        span->span.end = stamp(event);
        span->span.events = event->events;
        append(span);
    }
    *span = part->open[count - 1];
    set_count(&part->open_count, count - 1);
    recorder.step = empty ? EMPTY_ENDED : OTHER;
}

static void mark(const struct onward_trace_event *event, enum record_kind kind)
{
    const struct onward_trace_transfer *transfer = event->transfer;
    struct record record = describe(event, kind);
    record.mark.number = transfer->number;
    record.mark.length = kind == POST ? transfer->capacity : transfer->length;
    record.mark.peer = transfer->peer;
    record.mark.tag = transfer->tag;
    record.name = intern(transfer->transport, LIBRARY);
    record.group_name = group_name(transfer);
    record.context_id = (uint16_t)transfer->context_id;
    record.purpose = (uint8_t)transfer->purpose;
    record.failed = kind == RECEIVE && transfer->status != ONWARD_OK;
    append(&record);
    recorder.step = OTHER;
}

static bool is_message(const struct onward_trace_transfer *transfer)
{
    return transfer->purpose <= ONWARD_TRACE_ACTIVE;
}

void record_event(const struct onward_trace_event *event)
{
    _Static_assert(ONWARD_TRACE_VISIT_BEGIN == 2 * VISIT, "spans come in the same order");
    const struct onward_trace_transfer *transfer = event->transfer;
    if (event->kind <= ONWARD_TRACE_VISIT_END)
        (event->kind % 2 ? end_span : begin_span)(event, (enum record_kind)(event->kind / 2));
    else if (event->kind == ONWARD_TRACE_NAME)
        *slot_of(transfer->group_id) =
            (struct named_group){transfer->group_id, intern(transfer->group_name, PROGRAM)};
    else if (event->kind == ONWARD_TRACE_POST)
        mark(event, POST);
    else if (event->kind == ONWARD_TRACE_START && transfer->purpose == ONWARD_TRACE_ACCESS)
        mark(event, ACCESS);
    else if (event->kind == ONWARD_TRACE_START && is_message(transfer) && transfer->outgoing)
        mark(event, SEND);
    else if (event->kind == ONWARD_TRACE_END && is_message(transfer) && !transfer->outgoing)
        mark(event, RECEIVE);
}
