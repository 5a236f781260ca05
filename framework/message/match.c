#include "message/match.h"

#include <stdlib.h>

/* At most one key for every two buckets. */
static void set_buckets(struct ow_table *table, struct ow_entry **buckets, size_t count)
{
    table->buckets = buckets;
    table->capacity = count / 2;
    table->shift = 64U - (unsigned)__builtin_ctzll(count);
}

static size_t bucket_count(const struct ow_table *table)
{
    return (size_t)1 << (64U - table->shift);
}

static void free_buckets(struct ow_table *table, struct ow_entry **buckets)
{
    if (buckets != table->first_buckets)
        free(buckets);
}

void ow_matcher_init(struct ow_matcher *matcher)
{
    *matcher = (struct ow_matcher){0};
    onward_list_init(&matcher->arrivals);
    set_buckets(&matcher->posted, matcher->posted.first_buckets, OW_FIRST_BUCKETS);
    set_buckets(&matcher->waiting, matcher->waiting.first_buckets, OW_FIRST_BUCKETS);
}

void ow_matcher_destroy(struct ow_matcher *matcher)
{
    free_buckets(&matcher->posted, matcher->posted.buckets);
    free_buckets(&matcher->waiting, matcher->waiting.buckets);
}

void ow_table_grow(struct ow_table *table)
{
    size_t count = bucket_count(table);
    struct ow_entry **old = table->buckets,
                    **buckets = calloc(4 * count, sizeof(struct ow_entry *));
    if (!buckets) {
        table->capacity *= 2; /* longer chains are slower, and still right */
        return;
    }
    set_buckets(table, buckets, 4 * count);
    for (size_t i = 0; i < count; i++) {
        for (struct ow_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->chain;
            entry->chain = NULL;
            *ow_table_find(table, entry->key) = entry;
        }
    }
    free_buckets(table, old);
}

static struct ow_key widen(struct ow_key key, unsigned class)
{
    int source = class & OW_WILD_SOURCE ? ONWARD_ANY_SOURCE : ow_key_source(key);
    int tag = class & OW_WILD_TAG ? ONWARD_ANY_TAG : ow_key_tag(key);
    return (struct ow_key){key.space, ow_key(0, source, tag).who};
}

struct ow_posted *ow_find_posted_wild(struct ow_matcher *matcher, struct ow_key key)
{
    struct ow_posted *oldest = NULL;
    for (unsigned class = 0; class < OW_CLASSES; class ++) {
        if (class && !matcher->posted_in[class])
            continue;
        struct ow_posted *found =
            (struct ow_posted *)*ow_table_find(&matcher->posted, widen(key, class));
        if (found && (!oldest || found->order < oldest->order))
            oldest = found;
    }
    return oldest;
}

void ow_each_posted(struct ow_matcher *matcher, void (*visit)(struct ow_posted *, void *),
                    void *argument)
{
    for (size_t i = 0; i < bucket_count(&matcher->posted); i++) {
        for (struct ow_entry *oldest = matcher->posted.buckets[i], *next; oldest; oldest = next) {
            next = oldest->chain;
            ONWARD_LIST_EACH (node, &oldest->same)
                visit((struct ow_posted *)ONWARD_CONTAINER(node, struct ow_entry, same), argument);
            visit((struct ow_posted *)oldest, argument);
        }
    }
}

static void file_waiting(struct ow_matcher *matcher, struct ow_waiting *waiting, unsigned class)
{
    ow_table_add(&matcher->waiting, &waiting->entries[class],
                 widen(waiting->entries[0].key, class));
}

void ow_add_waiting(struct ow_matcher *matcher, struct ow_waiting *waiting)
{
    onward_list_append(&matcher->arrivals, &waiting->node);
    ow_table_add(&matcher->waiting, &waiting->entries[0], waiting->entries[0].key);
    for (unsigned class = 1; matcher->filed >> class; class ++)
        if (matcher->filed & 1U << class)
            file_waiting(matcher, waiting, class);
}

void ow_remove_waiting(struct ow_matcher *matcher, struct ow_waiting *waiting)
{
    onward_list_remove(&waiting->node);
    ow_table_remove(&matcher->waiting, &waiting->entries[0]);
    for (unsigned class = 1; matcher->filed >> class; class ++)
        if (matcher->filed & 1U << class)
            ow_table_remove(&matcher->waiting, &waiting->entries[class]);
    if (onward_list_empty(&matcher->arrivals))
        matcher->filed = 0;
}

struct ow_waiting *ow_find_waiting(struct ow_matcher *matcher, struct ow_key key)
{
    unsigned class = ow_key_class(key);
    if (class && !(matcher->filed & 1U << class)) {
        matcher->filed |= 1U << class;
        ONWARD_LIST_EACH (node, &matcher->arrivals)
            file_waiting(matcher, ONWARD_CONTAINER(node, struct ow_waiting, node), class);
    }
    struct ow_entry *entry = *ow_table_find(&matcher->waiting, key);
    return entry ? ONWARD_CONTAINER(entry - class, struct ow_waiting, entries) : NULL;
}
