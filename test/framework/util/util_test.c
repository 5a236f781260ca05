/* Lists, pools, status codes, the log and copying. */
#include "support/engine.h"
#include "util/pool.h"

#include <errno.h>
#include <onward/copy.h>
#include <string.h>

struct item {
    int value;
    struct onward_list node;
};

static int value_of(struct onward_list *node)
{
    return ONWARD_CONTAINER(node, struct item, node)->value;
}

static void a_list_keeps_order_while_nodes_leave(void **state)
{
    (void)state;
    struct item items[10];
    struct onward_list list;
    onward_list_init(&list);
    assert_true(onward_list_empty(&list));
    for (int i = 0; i < 10; i++) {
        items[i].value = i;
        onward_list_append(&list, &items[i].node);
    }
    int visited = 0;
    ONWARD_LIST_EACH (node, &list) {
        assert_int_equal(value_of(node), visited++);
        if (value_of(node) % 3 == 0)
            onward_list_remove(node);
    }
    assert_int_equal(visited, 10);
    assert_true(onward_list_empty(&items[3].node));
    onward_list_remove(&items[3].node);

    static const int left[] = {1, 2, 4, 5, 7, 8};
    for (size_t i = 0; i < COUNT(left); i++) {
        struct onward_list *first = onward_list_pop(&list);
        assert_int_equal(value_of(first), left[i]);
        assert_true(onward_list_empty(first));
    }
    assert_true(onward_list_empty(&list));
}

static void pooled_objects_are_aligned_and_apart(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 8, 17, 100, 4096};
    for (size_t kind = 0; kind < COUNT(sizes); kind++) {
        struct ow_pool pool;
        void *objects[300] = {0};
        uint64_t seed = kind;
        ow_pool_init(&pool, sizes[kind]);
        for (int step = 0; step < 3000; step++) {
            size_t i = random_next(&seed) % COUNT(objects);
            if (objects[i]) {
                assert_painted(objects[i], sizes[kind], i);
                ow_pool_put(&pool, objects[i]);
                objects[i] = NULL;
            } else {
                objects[i] = ow_pool_get(&pool);
                assert_int_equal((uintptr_t)objects[i] % 16, 0);
                paint(objects[i], sizes[kind], i);
            }
        }
        ow_pool_destroy(&pool); /* with objects still out, which the leak checker watches */
    }
}

static void a_pool_reuses_before_it_grows(void **state)
{
    (void)state;
    struct ow_pool pool;
    ow_pool_init(&pool, 64);
    void *first = ow_pool_get(&pool);
    for (int i = 0; i < 1000; i++) {
        ow_pool_put(&pool, first);
        assert_ptr_equal(ow_pool_get(&pool), first);
    }
    ow_pool_destroy(&pool);
}

static void each_status_has_words_of_its_own(void **state)
{
    (void)state;
    const char *unknown = onward_status_text(-1000);
    assert_string_equal(onward_status_text(7), unknown);
    assert_string_equal(onward_status_text(INT32_MIN), unknown);
    for (int status = ONWARD_OK; status >= ONWARD_ERR_PROTOCOL; status--) {
        assert_string_not_equal(onward_status_text(status), unknown);
        for (int other = ONWARD_OK; other > status; other--)
            assert_string_not_equal(onward_status_text(status), onward_status_text(other));
    }
}

static void an_error_may_quote_the_last(void **state)
{
    (void)state;
    assert_int_equal(onward_fail(ONWARD_ERR_RANK, "rank %d of 100%%", 7), ONWARD_ERR_RANK);
    onward_fail(ONWARD_ERR_STATE, "cannot send: %s", onward_last_error());
    assert_string_equal(onward_last_error(), "cannot send: rank 7 of 100%");
    for (int i = 0; i < 12; i++)
        onward_fail(ONWARD_ERR_STATE, "%s%s", onward_last_error(), onward_last_error());
    assert_int_equal(strlen(onward_last_error()), OW_ERROR_MAX - 1);
}

static void errno_is_put_in_words(void **state)
{
    (void)state;
    errno = ENOMEM;
    assert_int_equal(onward_fail_errno("cannot grow"), ONWARD_ERR_MEMORY);
    assert_string_equal(onward_last_error(), "cannot grow: out of memory");
    errno = EMFILE;
    assert_int_equal(onward_fail_errno("cannot open"), ONWARD_ERR_SYSTEM);
    assert_contains(onward_last_error(), "ulimit -n");
    errno = EACCES;
    assert_int_equal(onward_fail_errno("cannot open %s", "x"), ONWARD_ERR_SYSTEM);
    assert_string_equal(onward_last_error(), "cannot open x: Permission denied");
}

static void *fail_elsewhere(void *argument)
{
    assert_string_equal(onward_last_error(), "");
    onward_fail(ONWARD_ERR_STATE, "theirs");
    return argument;
}

static void each_thread_has_its_own_error(void **state)
{
    (void)state;
    onward_fail(ONWARD_ERR_STATE, "mine");
    run_threads(1, fail_elsewhere, NULL);
    assert_string_equal(onward_last_error(), "mine");
}

static void log_text(void *text)
{
    onward_log("said %s", (const char *)text);
}

static void the_log_writes_one_line(void **state)
{
    (void)state;
    const char *line = stderr_of(log_text, (char[]){"%s"});
    assert_memory_equal(line, "onward [", strlen("onward ["));
    assert_string_equal(strchr(line, ']'), "]: said %s\n");
}

static void the_clock_counts_nanoseconds(void **state)
{
    (void)state;
    int64_t start = onward_now();
    pause_for(2 * ONWARD_MILLISECOND);
    assert_in_range(onward_now() - start, 2 * ONWARD_MILLISECOND, 120 * ONWARD_SECOND);
}

static void a_copy_moves_its_bytes_and_no_others(void **state)
{
    (void)state;
    enum { ROOM = 8192 };
    static _Alignas(4096) char from[ROOM], to[ROOM], expected[ROOM];
    uint64_t seed = 1;
    paint(from, ROOM, 1);
    for (size_t length = 0; length < ROOM / 2; length++) {
        size_t in = random_next(&seed) % (ROOM / 2), out = random_next(&seed) % (ROOM / 2);
        if (random_next(&seed) % 2) /* just ahead within a page, which may take another way */
            out = (in + out % 64) % (ROOM / 2);
        memcpy(expected + out, from + in, length);
        onward_copy(to + out, from + in, length);
        assert_int_equal(memcmp(to, expected, ROOM), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_keeps_order_while_nodes_leave),
        cmocka_unit_test(pooled_objects_are_aligned_and_apart),
        cmocka_unit_test(a_pool_reuses_before_it_grows),
        cmocka_unit_test(each_status_has_words_of_its_own),
        cmocka_unit_test(an_error_may_quote_the_last),
        cmocka_unit_test(errno_is_put_in_words),
        cmocka_unit_test(each_thread_has_its_own_error),
        cmocka_unit_test(the_log_writes_one_line),
        cmocka_unit_test(a_copy_moves_its_bytes_and_no_others),
        cmocka_unit_test(the_clock_counts_nanoseconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
