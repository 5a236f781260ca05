/* The matcher against two plain lists, searched from the front as MPI describes it. */
#include "message/match.h"
#include "support/support.h"

#include <stdlib.h>

enum { ITEMS = 20000 };

struct item {
    struct ow_posted posted;
    struct ow_waiting waiting;
    uint64_t group;
    int source, tag;
    bool is_receive, queued;
};

static bool fits(const struct item *receive, const struct item *message)
{
    return receive->group == message->group &&
           (receive->source == ONWARD_ANY_SOURCE || receive->source == message->source) &&
           (receive->tag == message->tag || (receive->tag == ONWARD_ANY_TAG && message->tag >= 0));
}

static struct item *model_match(struct item *items, struct item *new)
{
    for (struct item *old = items; old < new; old++)
        if (old->queued && old->is_receive != new->is_receive &&
            (new->is_receive ? fits(new, old) : fits(old, new)))
            return old;
    return NULL;
}

static void step(struct ow_matcher *matcher, struct item *items, struct item *item)
{
    struct ow_key key = ow_key(item->group, item->source, item->tag);
    struct item *expected = model_match(items, item);
    item->queued = !expected;
    if (expected)
        expected->queued = false;
    if (item->is_receive) {
        struct ow_waiting *found = ow_find_waiting(matcher, key);
        assert_ptr_equal(found, expected ? &expected->waiting : NULL);
        if (found)
            ow_remove_waiting(matcher, found);
        else
            ow_post(matcher, &item->posted, key);
    } else {
        assert_ptr_equal(ow_take_posted(matcher, key), expected ? &expected->posted : NULL);
        item->waiting.entries[0].key = key;
        if (!expected)
            ow_add_waiting(matcher, &item->waiting);
    }
}

static void count_posted(struct ow_posted *posted, void *count)
{
    assert_true(((struct item *)posted)->queued);
    ++*(size_t *)count;
}

static void run_model(uint64_t seed, size_t count, unsigned tags, unsigned wild_percent)
{
    struct item *items = calloc(count, sizeof *items);
    struct ow_matcher matcher;
    ow_matcher_init(&matcher);
    for (size_t i = 0; i < count; i++) {
        struct item *item = &items[i], *victim = &items[random_next(&seed) % (i + 1)];
        /* Tides, so that each queue grows long and empties again. */
        item->is_receive = random_next(&seed) % 100 < (i / 500 % 2 ? 85U : 15U);
        item->group = 1 + random_next(&seed) % 2;
        item->source = (int)(random_next(&seed) % 3);
        item->tag = random_next(&seed) % 20 ? (int)(random_next(&seed) % tags) : INT32_MIN;
        if (item->is_receive && random_next(&seed) % 100 < wild_percent)
            item->source = ONWARD_ANY_SOURCE;
        if (item->is_receive && random_next(&seed) % 100 < wild_percent)
            item->tag = ONWARD_ANY_TAG;
        if (victim->queued && victim->is_receive)
            ow_unpost(&matcher, &victim->posted);
        else if (victim->queued)
            ow_remove_waiting(&matcher, &victim->waiting);
        victim->queued = false;
        step(&matcher, items, item);
    }
    size_t visited = 0, expected = 0;
    ow_each_posted(&matcher, count_posted, &visited);
    for (size_t i = 0; i < count; i++)
        expected += items[i].queued && items[i].is_receive;
    assert_int_equal(visited, expected);
    ow_matcher_destroy(&matcher);
    free(items);
}

static void few_keys_queue_in_order(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++)
        run_model(seed, 4000, 3, 25);
}

static void many_keys_grow_the_tables(void **state)
{
    (void)state;
    run_model(5, 8000, 1000, 0);
    run_model(6, 8000, 1000, 5);
}

static void chains_stay_short_for_strided_tags(void **state)
{
    (void)state;
    struct ow_posted *posted = calloc(ITEMS, sizeof *posted);
    for (int stride = 1; stride <= 65536; stride *= 16) {
        struct ow_matcher matcher;
        ow_matcher_init(&matcher);
        for (int i = 0; i < ITEMS; i++)
            ow_post(&matcher, &posted[i], ow_key(1, 0, i * stride));
        size_t steps = 0;
        for (int i = 0; i < ITEMS; i++)
            for (const struct ow_entry *entry = &posted[i].entry; entry; entry = entry->chain)
                steps++;
        assert_in_range(steps, ITEMS, 4 * ITEMS);
        ow_matcher_destroy(&matcher);
    }
    free(posted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(few_keys_queue_in_order),
        cmocka_unit_test(many_keys_grow_the_tables),
        cmocka_unit_test(chains_stay_short_for_strided_tags),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
