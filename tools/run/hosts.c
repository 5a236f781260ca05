/* Lists and files of hosts, as Open MPI, MPICH, Slurm and PBS write them, and which host each rank
 * gets. No name is looked up: one that is not plainly this host's is another's. */
#include "run.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_-."
#define BLANKS " \t"

enum { HOSTS_MAX = 1 << 20, HOST_FILE_MAX = 64 << 20 };

struct reader {
    struct hosts *hosts;
    const char *where; /* for messages */
    const char *at;
};

__attribute__((noreturn)) static void refuse(const struct reader *reader, const char *problem)
{
    die(EXIT_USAGE, "%s: %s, at '%.60s'; write hosts as `name`, `name:4` or `name slots=4`",
        reader->where, problem, reader->at);
}

static bool skip(struct reader *reader, const char *prefix)
{
    bool found = strncasecmp(reader->at, prefix, strlen(prefix)) == 0;
    reader->at += found ? strlen(prefix) : 0;
    reader->at += strspn(reader->at, BLANKS);
    return found;
}

static void add_host(struct hosts *hosts, char *name, int slots)
{
    if (hosts->count == HOSTS_MAX)
        die(EXIT_USAGE, "a job has at most %d hosts", HOSTS_MAX);
    hosts->items =
        must_have(realloc(hosts->items, (size_t)(hosts->count + 1) * sizeof(struct host)));
    hosts->items[hosts->count++] = (struct host){.name = name, .slots = slots};
}

/* Adds `start` with each expansion of `rest`, which may hold ranges such as [01-04,07]. */
static void expand(struct reader *reader, const char *start, const char *rest)
{
    int plain = (int)strspn(rest, NAME_LETTERS);
    if (strlen(start) + (size_t)plain > 255)
        refuse(reader, "the name is too long");
    if (rest[plain] != '[') {
        add_host(reader->hosts, format_text("%s%.*s", start, plain, rest), 1);
        return;
    }
    for (const char *item = rest + plain; *item != ']';) {
        char *end;
        int width = (int)strspn(++item, DIGITS);
        long first = strtol(item, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (width < 1 || width > 9 || last < first || (*end != ',' && *end != ']') ||
            !strchr(end, ']'))
            refuse(reader, "the range is not like [01-04,07]");
        for (long number = first; number <= last; number++) {
            char *longer = format_text("%s%.*s%0*ld", start, plain, rest, width, number);
            expand(reader, longer, strchr(end, ']') + 1);
            free(longer);
        }
        item = end;
    }
}

/* Bare, or in brackets so that a count can follow. */
static bool read_ipv6_address(struct reader *reader)
{
    bool bracket = *reader->at == '[';
    size_t length = strspn(reader->at + bracket, DIGITS "abcdefABCDEF:");
    char *name = must_have(strndup(reader->at + bracket, length));
    if (inet_pton(AF_INET6, name, &(struct in6_addr){0}) != 1 ||
        (bracket && reader->at[length + 1] != ']')) {
        free(name);
        return false;
    }
    add_host(reader->hosts, name, 1);
    reader->at += bracket ? length + 2 : length;
    return true;
}

/* Other launchers give names to ssh and a shell, so only the letters of a host's name pass. */
static void read_name(struct reader *reader)
{
    if (read_ipv6_address(reader))
        return;
    const char *end = reader->at + strspn(reader->at, NAME_LETTERS);
    if (end == reader->at || strchr("-.", *reader->at) ||
        (*end != '[' && end == reader->at + strspn(reader->at, DIGITS)))
        refuse(reader, "a host's name is expected");
    expand(reader, "", reader->at);
    while (*end == '[') {
        end = strchr(end, ']') + 1;
        end += strspn(end, NAME_LETTERS);
    }
    reader->at = end;
}

static bool is_at_count(const struct reader *reader)
{
    size_t length = strspn(reader->at, DIGITS);
    return length && strchr(BLANKS ",;", reader->at[length]);
}

static int read_count(struct reader *reader)
{
    skip(reader, "=");
    char *end;
    long count = strtol(reader->at, &end, 10);
    if (!is_at_count(reader) || count < 1 || count > JOB_RANKS_MAX)
        refuse(reader, "a number of slots, 1 or more, is expected");
    reader->at = end + strspn(end, BLANKS);
    return (int)count;
}

/* A name, and what is said of it. */
static void read_entry(struct reader *reader)
{
    int first = reader->hosts->count, slots = 0, max_slots = 0;
    read_name(reader);
    skip(reader, "");
    if (skip(reader, ":") || is_at_count(reader))
        slots = read_count(reader);
    while (*reader->at && !strchr(",;", *reader->at)) {
        if (!max_slots && (skip(reader, "max_slots") || skip(reader, "max-slots")))
            max_slots = read_count(reader);
        else if (!slots && (skip(reader, "slots") || skip(reader, "cpu") || skip(reader, "count")))
            slots = read_count(reader);
        else
            refuse(reader, "this follows a host's name, with no comma or new line between");
    }
    if (max_slots && slots > max_slots)
        refuse(reader, "slots exceeds max_slots");
    for (int i = first; i < reader->hosts->count; i++) {
        reader->hosts->items[i].slots = slots ? slots : max_slots ? max_slots : 1;
        reader->hosts->items[i].max_slots = max_slots;
    }
}

static void read_line(struct hosts *hosts, const char *where, const char *line)
{
    struct reader reader = {hosts, where, line};
    skip(&reader, "\ufeff");
    while (*(reader.at += strspn(reader.at, BLANKS ",;")))
        read_entry(&reader);
}

void read_host_list(struct hosts *hosts, const char *option, const char *list)
{
    int before = hosts->count;
    char *copy = must_have(strdup(list)), *rest = copy;
    for (const char *line; (line = strsep(&rest, "\r\n"));)
        read_line(hosts, option, line);
    free(copy);
    if (hosts->count == before)
        die(EXIT_USAGE, "%s names no host", option);
}

void read_host_file(struct hosts *hosts, const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = must_have(malloc(HOST_FILE_MAX + 1)), *rest = text;
    size_t length = file ? fread(text, 1, HOST_FILE_MAX, file) : 0;
    if (!file || ferror(file))
        die(EXIT_USAGE, "cannot read the host file '%s': %s", path, strerror(errno));
    fclose(file);
    if (memchr(text, '\0', length))
        die(EXIT_USAGE, "%s: this is UTF-16 or not text; save it as UTF-8", path);
    if (length == HOST_FILE_MAX)
        die(EXIT_USAGE, "%s: a host file must be under %d MiB", path, HOST_FILE_MAX >> 20);
    text[length] = '\0';
    int before = hosts->count;
    for (int number = 1; *rest; number++) {
        char *line = rest, *where = format_text("%s:%d", path, number);
        rest += strcspn(rest, "\r\n");
        rest += strncmp(rest, "\r\n", 2) == 0 ? 2 : *rest != '\0';
        line[strcspn(line, "#\r\n")] = '\0';
        read_line(hosts, where, line);
        free(where);
    }
    free(text);
    if (hosts->count == before)
        die(EXIT_USAGE, "the host file '%s' names no host", path);
}

int slurm_count(const char *list, int index)
{
    for (char *end; list; list = (end = strchr(end, ',')) ? end + 1 : NULL) {
        long count = strtol(list, &end, 10);
        long repeats = strncmp(end, "(x", 2) == 0 ? strtol(end + 2, &end, 10) : 1;
        if (index < repeats)
            return count > 0 && count <= JOB_RANKS_MAX ? (int)count : 0;
        index -= (int)repeats;
    }
    return 0;
}

/* A process that is itself a rank has no claim on the batch job's other hosts. */
void read_allocation(struct hosts *hosts)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST"), *file = getenv("PBS_NODEFILE");
    if (getenv("ONWARD_RANK") || getenv("PMIX_RANK") || getenv("PMI_RANK"))
        return;
    if (nodes) {
        read_host_list(hosts, "SLURM_JOB_NODELIST", nodes);
        for (int i = 0; i < hosts->count; i++) {
            int tasks = slurm_count(getenv("SLURM_TASKS_PER_NODE"), i);
            hosts->items[i].slots = tasks ? tasks : 1;
        }
    } else if (file) {
        read_host_file(hosts, file);
    }
}

static bool is_own_address(const char *name)
{
    struct in_addr four;
    struct in6_addr six;
    bool is_four = inet_pton(AF_INET, name, &four) == 1;
    if (!is_four && inet_pton(AF_INET6, name, &six) != 1)
        return false;
    bool own = is_four ? ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&six);
    struct ifaddrs *all;
    if (own || getifaddrs(&all) != 0)
        return own;
    for (const struct ifaddrs *each = all; each && !own; each = each->ifa_next) {
        const void *address = each->ifa_addr;
        if (!address || each->ifa_addr->sa_family != (is_four ? AF_INET : AF_INET6))
            continue;
        own = is_four ? ((const struct sockaddr_in *)address)->sin_addr.s_addr == four.s_addr
                      : memcmp(&((const struct sockaddr_in6 *)address)->sin6_addr, &six,
                               sizeof six) == 0;
    }
    freeifaddrs(all);
    return own;
}

/* A name without a domain is the same as that name with any. */
static bool same_name(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");
    if (a[length] && strchr(b, '.'))
        return strcasecmp(a, b) == 0;
    return strcspn(b, ".") == length && strncasecmp(a, b, length) == 0;
}

static char own_name[HOST_NAME_MAX + 1];

/* Gives this host one name. Joins neighbouring entries of a host, and with `everywhere` all. */
static void merge_hosts(struct hosts *hosts, bool everywhere)
{
    int kept = 0;
    for (int i = 0; i < hosts->count; i++) {
        struct host host = hosts->items[i];
        if (same_name(host.name, "localhost") || same_name(host.name, own_name) ||
            is_own_address(host.name)) {
            free(host.name);
            host.name = must_have(strdup(own_name));
        }
        int at = everywhere || !kept ? 0 : kept - 1;
        while (at < kept && strcasecmp(hosts->items[at].name, host.name) != 0)
            at++;
        if (at == kept) {
            hosts->items[kept++] = host;
            continue;
        }
        struct host *earlier = &hosts->items[at];
        if ((earlier->slots += host.slots) > JOB_RANKS_MAX)
            die(EXIT_USAGE, "%s has more than %d slots", host.name, JOB_RANKS_MAX);
        earlier->max_slots =
            earlier->max_slots && host.max_slots ? earlier->max_slots + host.max_slots : 0;
        free(host.name);
    }
    hosts->count = kept;
}

static void settle_slots(const struct job *job, struct hosts *hosts)
{
    bool counted = job->mapping.per_host || job->mapping.per_object;
    merge_hosts(hosts, counted || job->mapping.by_host);
    for (int i = 0; counted && i < hosts->count; i++)
        hosts->items[i].slots = count_slots(job); /* the hosts are taken to be alike */
}

/* Fills the slots in order, and starts over when they run out. */
static char *next_host(struct hosts *hosts, bool by_host)
{
    for (int full = 0; full < 2 * hosts->count; full++) {
        if (full == hosts->count) {
            hosts->round++;
            hosts->next = 0;
        }
        struct host *host = &hosts->items[hosts->next];
        bool has_room = host->ranks / host->slots <= hosts->round &&
                        (!host->max_slots || host->ranks < host->max_slots);
        if (by_host || !has_room)
            hosts->next = (hosts->next + 1) % hosts->count;
        if (has_room) {
            host->ranks++;
            return host->name;
        }
    }
    die(EXIT_USAGE, "the job has more ranks than the hosts' max_slots allow");
}

static struct hosts *hosts_of(struct job *job, struct program *program)
{
    return program->hosts.count ? &program->hosts : &job->common.hosts;
}

/* A job's only program fills the hosts, and one of several has a rank. */
static void settle_counts(struct job *job)
{
    for (struct program *each = job->programs; each < job->programs + job->program_count; each++) {
        const struct hosts *hosts = hosts_of(job, each);
        int64_t count = each->count ? each->count : job->program_count > 1;
        if (!count && !hosts->count)
            count = count_slots(job);
        else if (!count)
            for (int i = 0; i < hosts->count; i++)
                count += hosts->items[i].slots;
        if (job->size + count > JOB_RANKS_MAX)
            die(EXIT_USAGE, "a job has at most %d ranks", JOB_RANKS_MAX);
        job->size += each->count = (int)count;
    }
}

char **assign_hosts(struct job *job)
{
    gethostname(own_name, sizeof own_name - 1);
    settle_slots(job, &job->common.hosts);
    for (int i = 0; i < job->program_count; i++)
        settle_slots(job, &job->programs[i].hosts);
    settle_counts(job);

    char **names = must_have(calloc((size_t)job->size, sizeof *names)), **name = names;
    bool elsewhere = false;
    for (struct program *each = job->programs; each < job->programs + job->program_count; each++) {
        struct hosts *hosts = hosts_of(job, each);
        for (int i = 0; i < each->count; i++, name++) {
            *name = hosts->count ? next_host(hosts, job->mapping.by_host) : own_name;
            elsewhere |= strcmp(*name, own_name) != 0;
        }
    }
    if (elsewhere)
        return names;
    free(names);
    return NULL;
}
