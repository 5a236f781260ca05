/* The posted and unexpected queues against two plain lists, searched from the front as MPI
 * describes it. */
#include "message/posted.h"
#include "message/unexpected.h"
#include "support/support.h"

#include <stdlib.h>

enum { ITEMS = 20000 };

struct item {
    struct ow_posted posted;
    uint32_t position;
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

struct queues {
    struct ow_posted_queue posted;
    struct ow_unexpected unexpected;
};

static void remove_message(struct queues *queues, const struct item *item)
{
    ow_unexpected_take(&queues->unexpected, item->position);
    ow_unexpected_free(&queues->unexpected, item->position);
}

static void step(struct queues *queues, struct item *items, struct item *item)
{
    struct ow_key key = ow_key(item->group, item->source, item->tag);
    struct item *expected = model_match(items, item);
    item->queued = !expected;
    if (expected)
        expected->queued = false;
    if (item->is_receive) {
        assert_int_equal(ow_unexpected_find(&queues->unexpected, key),
                         expected ? expected->position : 0);
        if (expected)
            remove_message(queues, expected);
        else
            ow_post(&queues->posted, &item->posted, key, false);
    } else {
        assert_ptr_equal(ow_take_posted(&queues->posted, key), expected ? &expected->posted : NULL);
        if (!expected)
            assert_true(item->position = ow_unexpected_add(&queues->unexpected, key));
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
    struct queues queues = {0};
    ow_posted_init(&queues.posted);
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
            ow_unpost(&queues.posted, &victim->posted);
        else if (victim->queued)
            remove_message(&queues, victim);
        victim->queued = false;
        step(&queues, items, item);
    }
    size_t visited = 0, expected = 0;
    ow_each_posted(&queues.posted, count_posted, &visited);
    for (size_t i = 0; i < count; i++)
        expected += items[i].queued && items[i].is_receive;
    assert_int_equal(visited, expected);
    ow_posted_destroy(&queues.posted);
    ow_unexpected_destroy(&queues.unexpected);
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
        struct ow_posted_queue queue;
        ow_posted_init(&queue);
        for (int i = 0; i < ITEMS; i++)
            ow_post(&queue, &posted[i], ow_key(1, 0, i * stride), false);
        size_t steps = 0;
        for (int i = 0; i < ITEMS; i++)
            for (const struct ow_posted *entry = &posted[i]; entry; entry = entry->chain)
                steps++;
        assert_in_range(steps, ITEMS, 4 * ITEMS);
        ow_posted_destroy(&queue);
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
