/* The Trace Event format. A rank is a process, and each of its threads a track. Perfetto takes 0
 * for the kernel's id, and threads of one id for one thread, so ids count from 1 through the job.
 */
#include "timeline.h"

#include <iconv.h>
#include <inttypes.h>
#include <onward/message.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

/* An arrow ends in the middle of a mark's slice, and a slice ends before its parent does, so that
 * no reader's rounding can move either outside. */
enum { MARK_LENGTH = SPACING / 2, MARGIN = 2, DEPTH_MAX = 64 };

#define TIME "%" PRId64 ".%03d"
#define IN_MICROSECONDS(time) (time) / 1000, (int)((time) % 1000)

struct writer {
    FILE *stream;
    iconv_t decoder;
    const struct part *part;
    int pid, tid;
};

/* How many bytes the UTF-8 character here has; 0 if there is none. */
static size_t character_length(const struct writer *writer, const char *text)
{
    wchar_t wide = 0;
    char *from = (char *)(uintptr_t)text, *to = (char *)&wide;
    iconv(writer->decoder, &from, &(size_t){strnlen(text, 4)}, &to, &(size_t){sizeof wide});
    return (size_t)(from - text) * (wide <= 0x10ffff);
}

/* The inside of a string. A byte that is no part of a character reads as \xNN. */
static void write_text(const struct writer *writer, const char *text)
{
    for (size_t length; *text; text += MAX(length, 1)) {
        unsigned char byte = (unsigned char)*text;
        length = byte < 0x80 ? 1 : character_length(writer, text);
        if (!length)
            fprintf(writer->stream, "\\\\x%02x", byte);
        else if (byte < ' ' || byte == '"' || byte == '\\')
            fprintf(writer->stream, "\\u%04x", byte);
        else
            fwrite_unlocked(text, 1, length, writer->stream);
    }
}

static void write_name(const struct writer *writer, const char *key, uint16_t name)
{
    if (!name)
        return;
    fprintf(writer->stream, ",\"%s\":\"", key);
    write_text(writer, writer->part->names + name);
    fputc('"', writer->stream);
}

/* Each event is a line, which begins so. */
static void begin_event(const struct writer *writer, char phase, int64_t time)
{
    fprintf(writer->stream, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":" TIME, phase,
            writer->pid, writer->tid, IN_MICROSECONDS(time));
}

static void write_span(const struct writer *writer, const struct event *event)
{
    static const char *const words[] = {"call", "wait", "sleep", "visit"};
    const struct record *record = &event->record;
    fprintf(writer->stream, ",\"cat\":\"%s\",\"name\":\"", words[record->kind]);
    write_text(writer, record->name ? writer->part->names + record->name : words[record->kind]);
    if (event->unfinished)
        fputs("\",\"args\":{\"unfinished\":true}}", writer->stream);
    else if (record->kind == VISIT)
        fprintf(writer->stream, "\",\"args\":{\"events\":%" PRId64 "}}", record->span.events);
    else if (record->span.repeats)
        fprintf(writer->stream, "\",\"args\":{\"times\":%" PRIu64 "}}", record->span.repeats + 1);
    else
        fputs("\"}", writer->stream);
}

static void write_mark(const struct writer *writer, const struct event *event)
{
    static const char *const words[] = {
        [POST] = "post", [SEND] = "send", [RECEIVE] = "receive", [ACCESS] = "access"};
    static const char *const purposes[] = {"message", "collective", "active", "access"};
    const struct record *record = &event->record;
    const char *purpose = purposes[MIN(record->purpose, ONWARD_TRACE_ACCESS)];
    FILE *stream = writer->stream;
    fprintf(stream, ",\"cat\":\"%s\",\"name\":\"%s\",\"args\":{\"bytes\":%" PRIu64, purpose,
            words[record->kind], record->mark.length);
    if (record->mark.peer == ONWARD_ANY_SOURCE)
        fputs(",\"peer\":\"any\"", stream);
    else
        fprintf(stream, ",\"peer\":%d", record->mark.peer);
    if (record->purpose == ONWARD_TRACE_MESSAGE && record->mark.tag == ONWARD_ANY_TAG)
        fputs(",\"tag\":\"any\"", stream);
    else if (record->purpose == ONWARD_TRACE_MESSAGE || record->purpose == ONWARD_TRACE_ACTIVE)
        fprintf(stream, ",\"tag\":%d", record->mark.tag);
    write_name(writer, "communicator", record->group_name);
    write_name(writer, "transport", record->name);
    fputs(record->failed ? ",\"failed\":true}}" : "}}", stream);
    if (!event->arrow)
        return;
    begin_event(writer, record->kind == SEND ? 's' : 'f', record->time + MARK_LENGTH / 2);
    fprintf(stream, ",\"cat\":\"message\",\"name\":\"message\",\"id\":%" PRIu64 "%s}", event->arrow,
            record->kind == SEND ? "" : ",\"bp\":\"e\"");
}

/* The spans of tasks that take turns on a thread may overlap, which slices must not. */
static void write_slices(const struct writer *writer, const struct event *event, size_t count)
{
    int64_t ends[DEPTH_MAX];
    for (size_t depth = 0; count-- > 0; event++) {
        const struct record *record = &event->record;
        int64_t end = is_span(record) ? record->span.end : record->time + MARK_LENGTH;
        while (depth && ends[depth - 1] <= record->time)
            depth--;
        if (depth)
            end = MAX(record->time, MIN(end, ends[depth - 1] - MARGIN));
        if (depth == DEPTH_MAX && is_span(record))
            continue;
        if (is_span(record))
            ends[depth++] = end;
        begin_event(writer, 'X', record->time);
        fprintf(writer->stream, ",\"dur\":" TIME, IN_MICROSECONDS(end - record->time));
        (is_span(record) ? write_span : write_mark)(writer, event);
    }
}

static void write_track(const struct writer *writer, const struct event *events, size_t count)
{
    bool helper = false;
    for (size_t i = 0; i < count; i++)
        helper |= events[i].record.helper;
    begin_event(writer, 'M', 0);
    fprintf(writer->stream, ",\"name\":\"thread_name\",\"args\":{\"name\":\"%s: ",
            helper                  ? "helper"
            : events->record.thread ? "thread"
                                    : "main");
    write_text(writer, writer->part->names + events[count - 1].record.thread_name);
    fputs("\"}}", writer->stream);
    write_slices(writer, events, count);
}

/* Returns the next id that is free. */
static int write_rank(struct writer *writer, int rank, const struct track_set *set, int id)
{
    writer->part = set->part;
    writer->pid = writer->tid = id;
    begin_event(writer, 'M', 0);
    fprintf(writer->stream, ",\"name\":\"process_name\",\"args\":{\"name\":\"rank %d%s", rank,
            set->part ? " on " : ", whose events are lost");
    write_text(writer, set->part ? set->part->host : "");
    fputs("\"}}", writer->stream);
    begin_event(writer, 'M', 0);
    fprintf(writer->stream, ",\"name\":\"process_sort_index\",\"args\":{\"sort_index\":%d}}", rank);
    if (!set->part)
        return id + 1;
    if (set->dropped) {
        begin_event(writer, 'i', set->whole_from);
        fprintf(writer->stream,
                ",\"s\":\"p\",\"name\":\"earlier events were dropped\",\"args\":{\"count\":%" PRIu64
                "}}",
                set->dropped);
    }
    for (size_t first = 0, end = 0; first < set->count; first = end) {
        uint32_t thread = set->events[first].record.thread;
        while (end < set->count && set->events[end].record.thread == thread)
            end++;
        writer->tid += thread > 0;
        write_track(writer, &set->events[first], end - first);
    }
    return writer->tid + 1;
}

void timeline_write(const struct timeline *timeline, FILE *stream)
{
    struct writer writer = {stream, iconv_open("WCHAR_T", "UTF-8")};
    if (writer.decoder == (iconv_t)-1)
        die("cannot read UTF-8: %s", strerror(errno));
    fprintf(stream,
            "{\"otherData\":{\"dropped\":%" PRIu64 ",\"lost_ranks\":%d},"
            "\"traceEvents\":[\n{\"ph\":\"i\",\"pid\":1,\"tid\":1,\"ts\":0,\"s\":\"g\",\"name\":"
            "\"start\"}",
            timeline->dropped, timeline->missing);
    for (int rank = 0, id = 1; rank < timeline->size; rank++)
        id = write_rank(&writer, rank, &timeline->ranks[rank], id);
    fputs("\n]}\n", stream);
    iconv_close(writer.decoder);
}
