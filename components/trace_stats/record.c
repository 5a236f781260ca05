/* One rank's figures. Each event first charges the time since the last to what the rank was doing,
 * and then notes what has changed. */
#include "stats.h"

#include <stdlib.h>
#include <string.h>

enum {
    NAME_BITS = 11, /* room for every call of MPI and Onward, twice over */
    TRANSPORTS_MAX = 32,
    BYTES_PER_NANOSECOND = 100, /* more than any transport moves */
};

#define POLLING_GAP (2 * ONWARD_MICROSECOND) /* between two polls, which is no computing */
#define LONG_SLEEP (2 * ONWARD_MILLISECOND)  /* for a peer, since data would have come sooner */

struct tally {
    const char *name;
    struct tally *counted_in; /* of a call: itself, or the first of that name */
    bool polls;
    int open; /* calls that have not ended */
    int64_t time;
    uint64_t count, bytes;
};

static struct state {
    int size;
    int64_t began, last;
    int64_t times[MEASURES];
    int64_t *lost_to; /* by peer */
    struct tally calls[1 << NAME_BITS], transports[TRANSPORTS_MAX];
    bool incomplete;

    /* How many threads are doing each. A call that polls counts as waiting. */
    int in_calls, waiting, sleeping, visiting;
    bool has_polled; /* the last call did */
    int64_t idle;    /* spent waiting, for a peer that is not yet known */
    int awaited;     /* the peer of the latest AWAIT in this call, or -1 */

    /* Long transfers. */
    int open_receives, open_sends, unmatched_sends, moving;
    bool helper_has_come; /* since they began to move */
    int64_t unattended;   /* computing, with some open and no helper */
    uint64_t long_bytes;
} self;

int stats_begin(int size, int64_t now)
{
    memset(&self, 0, sizeof self);
    self.size = size;
    self.began = self.last = now;
    self.awaited = -1;
    self.lost_to = calloc((size_t)size, sizeof *self.lost_to);
    return self.lost_to ? ONWARD_OK : onward_fail_errno("cannot keep figures for %d ranks", size);
}

static void charge(int64_t now)
{
    int64_t time = now - self.last, *times = self.times;
    bool between_polls = !self.in_calls && self.has_polled && time < POLLING_GAP;
    self.last = now;
    times[HELPED] += self.visiting ? time : 0;
    if (self.in_calls || self.waiting || between_polls) {
        times[IN_CALLS] += time;
        times[SENDS_HELD] += self.unmatched_sends ? time : 0;
        if (self.moving && !(self.sleeping && !self.visiting && time > LONG_SLEEP))
            times[EXPOSED] += time;
        else if (self.waiting || between_polls)
            self.idle += time;
    } else if (self.moving && self.helper_has_come) {
        times[HIDDEN] += time;
    } else {
        times[RECEIVES_UNATTENDED] += self.open_receives ? time : 0;
        times[SENDS_HELD] += self.open_sends ? time : 0;
        self.unattended += self.open_receives || self.open_sends ? time : 0;
    }
}

/* It was this peer that the rank has been waiting for. */
static void blame(int peer)
{
    if (peer < 0 || peer >= self.size)
        return;
    self.lost_to[peer] += self.idle;
    self.times[LOST] += self.idle;
    self.idle = 0;
}

/* Calls */

static bool polls(const char *call)
{
    static const char *const marks[] = {"test", "probe", "progress", "spin", "arrived", "_status"};
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (strcasestr(call, marks[i]))
            return true;
    return false;
}

/* Two libraries may each have a copy of a name. */
static struct tally *find_namesake(const char *name)
{
    for (struct tally *call = self.calls; call < self.calls + (1 << NAME_BITS); call++)
        if (call->name && strcmp(call->name, name) == 0)
            return call;
    return NULL;
}

/* A name keeps its address, so that is what is hashed. NULL if the table is full. */
static struct tally *find_call(const char *name)
{
    size_t first = (size_t)((uintptr_t)name * UINT64_C(0x9e3779b97f4a7c15) >> (64 - NAME_BITS));
    for (size_t i = 0; i < 1 << NAME_BITS; i++) {
        struct tally *call = &self.calls[(first + i) % (1 << NAME_BITS)];
        if (!call->name) {
            struct tally *namesake = find_namesake(name);
            *call = (struct tally){name, namesake ? namesake->counted_in : call, polls(name)};
        }
        if (call->name == name)
            return call->counted_in;
    }
    self.incomplete = true;
    return NULL;
}

/* `step` is 1 at its beginning and -1 at its end. A call's time is the sum of its ends less that of
 * its beginnings. */
static void on_call(const struct onward_trace_event *event, int step)
{
    struct tally *call = find_call(event->call);
    if (!call)
        return;
    call->time -= step * (event->time - self.began);
    call->count += step > 0;
    call->open += step;
    if (event->helper)
        return;
    self.in_calls += step;
    self.waiting += call->polls ? step : 0;
    self.has_polled = call->polls;
    if (step < 0 && !call->polls && !self.waiting) {
        self.idle = 0; /* whatever it waited for was no peer */
        self.awaited = -1;
    }
}

/* Transfers */

static void count_sent(const struct onward_trace_transfer *transfer)
{
    for (struct tally *at = self.transports; at < self.transports + TRANSPORTS_MAX; at++) {
        at->name = at->name ? at->name : transfer->transport;
        if (at->name == transfer->transport) {
            at->count++;
            at->bytes += transfer->length;
            return;
        }
    }
    self.incomplete = true;
}

static void move(const struct onward_trace_event *event, int step)
{
    self.helper_has_come = self.visiting || (self.moving && self.helper_has_come);
    self.moving += step;
    self.long_bytes += step < 0 ? event->transfer->length : 0;
}

static void on_receive(const struct onward_trace_event *event)
{
    const struct onward_trace_transfer *receive = event->transfer;
    int step = event->kind == ONWARD_TRACE_END ? -1 : 1;
    bool has_message =
        event->kind == ONWARD_TRACE_START || (step < 0 && receive->reached == ONWARD_TRACE_START);
    if (event->kind != ONWARD_TRACE_START && receive->purpose != ONWARD_TRACE_ACTIVE &&
        receive->capacity >= LONG_TRANSFER)
        self.open_receives += step;
    if (has_message && receive->length >= LONG_TRANSFER)
        move(event, step);
}

static void on_long_send(const struct onward_trace_event *event)
{
    int step = event->kind == ONWARD_TRACE_END ? -1 : 1;
    self.open_sends += event->kind == ONWARD_TRACE_MATCH ? 0 : step;
    if (event->kind == ONWARD_TRACE_START)
        self.unmatched_sends++;
    else if (event->kind == ONWARD_TRACE_MATCH || event->transfer->reached == ONWARD_TRACE_START)
        self.unmatched_sends--;
    if (event->kind == ONWARD_TRACE_MATCH ||
        (step < 0 && event->transfer->reached == ONWARD_TRACE_MATCH))
        move(event, step);
}

/* It both sends and receives, and needs no match. */
static void on_long_collective(const struct onward_trace_event *event)
{
    int step = event->kind == ONWARD_TRACE_END ? -1 : 1;
    self.open_sends += step;
    self.open_receives += step;
    move(event, step);
}

static void on_transfer(const struct onward_trace_event *event)
{
    const struct onward_trace_transfer *transfer = event->transfer;
    bool is_start = event->kind == ONWARD_TRACE_START, is_end = event->kind == ONWARD_TRACE_END;
    bool is_access = transfer->purpose == ONWARD_TRACE_ACCESS;
    if (is_end && transfer->status == ONWARD_OK && (transfer->outgoing || is_access))
        count_sent(transfer);
    if (is_access)
        return;
    /* A probe's wait ends with the receive that follows it. */
    if (is_start ? !transfer->outgoing : event->kind != ONWARD_TRACE_POST && self.waiting)
        blame(transfer->peer);
    if (!transfer->outgoing)
        on_receive(event);
    else if (transfer->length >= LONG_TRANSFER && transfer->purpose == ONWARD_TRACE_SHARED)
        on_long_collective(event);
    else if (transfer->length >= LONG_TRANSFER)
        on_long_send(event);
}

void stats_record(const struct onward_trace_event *event)
{
    charge(event->time);
    switch (event->kind) {
    case ONWARD_TRACE_CALL_BEGIN:
    case ONWARD_TRACE_CALL_END:
        on_call(event, event->kind == ONWARD_TRACE_CALL_BEGIN ? 1 : -1);
        break;
    case ONWARD_TRACE_WAIT_BEGIN:
        self.waiting++;
        break;
    case ONWARD_TRACE_WAIT_END:
        self.waiting--;
        blame(self.awaited);
        self.awaited = -1;
        break;
    case ONWARD_TRACE_SLEEP_BEGIN:
    case ONWARD_TRACE_SLEEP_END:
        self.sleeping += event->kind == ONWARD_TRACE_SLEEP_BEGIN ? 1 : -1;
        break;
    case ONWARD_TRACE_VISIT_BEGIN:
    case ONWARD_TRACE_VISIT_END:
        self.visiting += event->kind == ONWARD_TRACE_VISIT_BEGIN ? 1 : -1;
        self.helper_has_come = true;
        break;
    case ONWARD_TRACE_AWAIT:
        blame(self.awaited < 0 ? event->transfer->peer : self.awaited);
        self.awaited = self.in_calls ? event->transfer->peer : -1;
        break;
    case ONWARD_TRACE_POST:
    case ONWARD_TRACE_START:
    case ONWARD_TRACE_MATCH:
    case ONWARD_TRACE_END:
        on_transfer(event);
        break;
    default:
        break;
    }
}

/* The end */

/* With no helper, a peer or a network card may still move data while the program computes. That is
 * not seen, but no transfer takes less than its bytes do at the highest rate. */
static int64_t hidden_by_others(void)
{
    int64_t least = (int64_t)(self.long_bytes / BYTES_PER_NANOSECOND);
    int64_t unseen = least - self.times[EXPOSED] - self.times[HIDDEN];
    return unseen < 0 ? 0 : unseen < self.unattended ? unseen : self.unattended;
}

static struct row named_row(enum row_kind kind, const struct tally *tally)
{
    struct row row = {kind, .time = tally->time, .count = tally->count, .bytes = tally->bytes};
    snprintf(row.name, sizeof row.name, "%s", tally->name);
    /* Another front's names must not break the CSV file or the screen. */
    for (char *at = row.name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == ',' || *at == '"')
            *at = '?';
    return row;
}

struct row *stats_end(struct core_times core, size_t *count)
{
    size_t most = MEASURES + (1 << NAME_BITS) + TRANSPORTS_MAX + (size_t)self.size;
    struct row *rows = self.incomplete ? NULL : calloc(most, sizeof *rows), *next = rows;
    self.times[ELAPSED] = self.last - self.began;
    self.times[RUNNING] = core.running;
    self.times[QUEUED] = core.queued;
    self.times[HIDDEN] += hidden_by_others();
    for (int i = 0; rows && i < MEASURES; i++)
        *next++ = (struct row){ROW_TIME, i, .time = self.times[i]};
    for (struct tally *call = self.calls; rows && call < self.calls + (1 << NAME_BITS); call++) {
        call->time += call->open * self.times[ELAPSED];
        if (call->counted_in == call)
            *next++ = named_row(ROW_CALL, call);
    }
    for (int peer = 0; rows && peer < self.size; peer++)
        if (self.lost_to[peer] > 0)
            *next++ = (struct row){ROW_LATE_PEER, peer, .time = self.lost_to[peer]};
    for (int i = 0; rows && i < TRANSPORTS_MAX && self.transports[i].name; i++)
        *next++ = named_row(ROW_TRANSPORT, &self.transports[i]);
    free(self.lost_to);
    *count = (size_t)(next - rows);
    return rows;
}
