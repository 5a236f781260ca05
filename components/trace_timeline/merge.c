/* Reading the parts, pairing the two ends of each message, and putting cause before effect. */
#include "timeline.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Far beyond any run, and no sum of a few such times overflows. */
#define TIME_MAX (INT64_C(1) << 56)

/* When a record was made. A rank's are in this order. */
static int64_t time_made(const struct record *record)
{
    return is_span(record) ? record->span.end : record->time;
}

/* A crash may have been a wild store into the part. */
static void add_event(struct track_set *set, int rank, struct record record, bool unfinished)
{
    if (unfinished)
        record.span.end = record.time;
    if (record.kind < RECORD_KINDS && (is_span(&record) || !unfinished) && record.time >= 0 &&
        record.time <= time_made(&record) && time_made(&record) < TIME_MAX)
        set->events[set->count++] = (struct event){record, .rank = rank, .unfinished = unfinished};
    else
        set->dropped++;
}

static void take_records(struct track_set *set, int rank, const struct part *part)
{
    uint64_t recorded = part->recorded, kept = MIN(recorded, part->capacity - 1);
    uint64_t open = MIN(part->open_count, OPEN_MAX);
    set->part = memcpy(allocate(1, sizeof *part), part, sizeof *part);
    set->part->host[sizeof part->host - 1] = set->part->names[NAMES_SIZE - 1] = '\0';
    set->events = allocate(kept + open + 1, sizeof *set->events);
    set->dropped = recorded - kept + part->refused;
    for (uint64_t index = recorded - kept; index < recorded; index++)
        add_event(set, rank, part->ring[index % part->capacity], false);
    set->whole_from = set->count ? time_made(&set->events->record) : 0;
    for (uint64_t index = 0; index < open; index++)
        add_event(set, rank, part->open[index], true);
}

static void read_part(int folder, int rank, struct track_set *set)
{
    char name[16];
    struct stat about;
    snprintf(name, sizeof name, "%d", rank);
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return;
    if (fd < 0 || ONWARD_RETRY(fcntl(fd, F_SETLKW, &(struct flock){.l_type = F_RDLCK})) != 0 ||
        fstat(fd, &about) != 0)
        die("cannot read the events of rank %d: %s", rank, strerror(errno));
    size_t size = (size_t)about.st_size;
    struct part *part = size < sizeof *part ? NULL : mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (part == MAP_FAILED)
        die("cannot map the events of rank %d: %s", rank, strerror(errno));
    if (part && part->magic == PART_MAGIC && part->capacity > 0 && part->ranks > rank &&
        MIN(part->recorded, part->capacity) <= (size - sizeof *part) / sizeof *part->ring)
        take_records(set, rank, part);
    if (part)
        munmap(part, size);
    close(fd);
}

static int compare(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

static uint64_t channel_of(const struct event *event)
{
    bool send = event->record.kind == SEND;
    uint32_t own = (uint32_t)event->rank, peer = (uint32_t)event->record.mark.peer;
    return (uint64_t)(send ? own : peer) << 32 | (send ? peer : own);
}

static int by_message(const struct event *left, const struct event *right)
{
    int order = compare(channel_of(left), channel_of(right));
    order = order ? order : compare(left->record.context_id, right->record.context_id);
    return order ? order : compare(left->record.mark.number, right->record.mark.number);
}

/* A send that fails may leave its number to the next, so the receive follows the last of them. */
static int by_message_and_turn(const void *first, const void *second)
{
    const struct event *left = *(struct event *const *)first,
                       *right = *(struct event *const *)second;
    int order = by_message(left, right);
    order = order ? order : compare(left->record.kind, right->record.kind);
    return order ? order : compare((uintptr_t)left, (uintptr_t)right);
}

static void pair_messages(struct timeline *timeline)
{
    size_t count = 1;
    for (int rank = 0; rank < timeline->size; rank++)
        count += timeline->ranks[rank].count;
    struct event **ends = allocate(count, sizeof(struct event *));
    count = 0;
    for (struct track_set *set = timeline->ranks; set < timeline->ranks + timeline->size; set++)
        for (size_t i = 0; i < set->count; i++)
            if (set->events[i].record.kind == SEND || set->events[i].record.kind == RECEIVE)
                ends[count++] = &set->events[i];
    qsort(ends, count, sizeof(struct event *), by_message_and_turn);
    for (size_t i = 1, arrows = 0; i < count; i++) {
        struct event *send = ends[i - 1], *receive = ends[i];
        if (send->record.kind != SEND || receive->record.kind != RECEIVE ||
            by_message(send, receive) != 0)
            continue;
        send->partner = receive;
        receive->partner = send;
        send->arrow = receive->arrow = ++arrows;
    }
    free(ends);
}

/* Goes on until a receive whose send has not been reached. Returns whether it moved. */
static bool line_up_rank(struct track_set *set)
{
    size_t first = set->lined_up;
    for (; set->lined_up < set->count; set->lined_up++) {
        struct event *event = &set->events[set->lined_up];
        const struct event *send = event->record.kind == RECEIVE ? event->partner : NULL;
        if (send && !send->lined_up)
            break;
        event->shift = set->lined_up ? event[-1].shift : 0;
        if (send)
            event->shift =
                MAX(event->shift, send->record.time + send->shift + SPACING - event->record.time);
        event->lined_up = true;
    }
    return set->lined_up > first;
}

/* Hosts' clocks are compared at the start, and then drift. Where a message would arrive before it
 * left, the receiver's clock is put forward, as in Lamport's logical clocks. */
static void line_up(struct timeline *timeline)
{
    for (;;) {
        struct event *held = NULL;
        bool moved = false;
        for (struct track_set *set = timeline->ranks; set < timeline->ranks + timeline->size;
             set++) {
            moved |= line_up_rank(set);
            held = set->lined_up < set->count ? &set->events[set->lined_up] : held;
        }
        if (!held)
            return;
        if (!moved) { /* a cycle, which only damaged parts have */
            held->arrow = held->partner->arrow = 0;
            held->partner = NULL;
        }
    }
}

/* The shift that held at a time, which is before that of any open span. */
static int64_t shift_at(const struct track_set *set, size_t before, int64_t time)
{
    size_t low = 0;
    for (size_t high = before; low < high;) {
        size_t middle = (low + high) / 2;
        if (!set->events[middle].unfinished && time_made(&set->events[middle].record) <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? set->events[low - 1].shift : 0;
}

/* Returns the latest time. It goes backwards, so that shift_at() sees the times as recorded. */
static int64_t apply_shifts(struct track_set *set)
{
    int64_t latest = 0;
    for (size_t index = set->count; index-- > 0;) {
        struct event *event = &set->events[index];
        struct record *record = &event->record;
        if (is_span(record))
            record->span.end += event->shift;
        record->time += is_span(record) ? shift_at(set, index, record->time) : event->shift;
        latest = MAX(latest, time_made(record));
    }
    return latest;
}

static int by_thread_and_time(const void *first, const void *second)
{
    const struct record *left = first, *right = second;
    int order = compare(left->thread, right->thread);
    order = order ? order : compare((uint64_t)left->time, (uint64_t)right->time);
    return order ? order : compare((uint64_t)time_made(right), (uint64_t)time_made(left));
}

bool timeline_read(int folder, bool watching, struct timeline *timeline)
{
    struct track_set first = {0};
    read_part(folder, 0, &first);
    int size = first.part && first.part->started ? first.part->ranks : 1;
    *timeline = (struct timeline){allocate((size_t)size, sizeof first), size};
    timeline->ranks[0] = first;
    if (!first.part || !first.part->started)
        return false;

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t end = watching ? now.tv_sec * ONWARD_SECOND + now.tv_nsec - first.part->origin : 0;
    for (int rank = 1; rank < size; rank++)
        read_part(folder, rank, &timeline->ranks[rank]);
    pair_messages(timeline);
    line_up(timeline);
    for (struct track_set *set = timeline->ranks; set < timeline->ranks + size; set++) {
        int64_t latest = apply_shifts(set);
        end = MAX(end, latest + ONWARD_MICROSECOND);
        timeline->dropped += set->dropped;
        timeline->missing += !set->part;
    }
    for (struct track_set *set = timeline->ranks; set < timeline->ranks + size; set++) {
        for (size_t i = 0; i < set->count; i++)
            if (set->events[i].unfinished)
                set->events[i].record.span.end = end;
        if (set->count)
            qsort(set->events, set->count, sizeof *set->events, by_thread_and_time);
    }
    return true;
}

void timeline_free(struct timeline *timeline)
{
    for (int rank = 0; rank < timeline->size; rank++) {
        free(timeline->ranks[rank].part);
        free(timeline->ranks[rank].events);
    }
    free(timeline->ranks);
}
