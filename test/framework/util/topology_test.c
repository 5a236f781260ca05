#include "support/support.h"

#include <onward/topology.h>
#include <stdlib.h>

/* Numbered as Linux does it: core n has hardware threads n and n + 8. */
static const char two_packages[] =
    "pack:2 numa:1 l2:2 core:2 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)";

static struct onward_cpus cpus(const char *list)
{
    struct onward_cpus set = {0};
    for (char *end; *list; list = end + (*end == ',')) {
        long first = strtol(list, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        while (first <= last)
            onward_cpus_put(&set, (int)first++);
    }
    return set;
}

static const char *text_of(struct onward_cpus set)
{
    static char text[256];
    return onward_cpus_format(&set, text, sizeof text);
}

static void sets(void **state)
{
    (void)state;
    static const char *const lists[] = {"", "0", "0-1", "0-3,8", "1,3,62-65,4095"};
    for (size_t i = 0; i < COUNT(lists); i++)
        assert_string_equal(text_of(cpus(lists[i])), lists[i]);
    struct onward_cpus a = cpus("0-3,100"), b = cpus("4,4095"), c = cpus("100");
    assert_false(onward_cpus_overlap(&a, &b));
    assert_true(onward_cpus_overlap(&a, &c));
    onward_cpus_add(&a, &b);
    onward_cpus_put(&a, -1);
    onward_cpus_put(&a, ONWARD_CPUS_MAX);
    assert_int_equal(onward_cpus_count(&a), 7);
    char little[6];
    assert_string_equal(onward_cpus_format(&a, little, sizeof little), "0-4,1");
}

static void binding(void **state)
{
    (void)state;
    struct onward_cpus all, one = {0}, now;
    assert_ok(onward_cpus_get(&all));
    assert_int_equal(onward_cpus_bind(&one), ONWARD_ERR_SYSTEM);
    onward_cpus_put(&one, (int)strtol(text_of(all), NULL, 10));
    assert_ok(onward_cpus_bind(&one));
    assert_ok(onward_cpus_get(&now));
    assert_memory_equal(&now, &one, sizeof one);
    assert_ok(onward_cpus_bind(&all));
}

static void description(void **state)
{
    (void)state;
    char text[100];
    setenv("HWLOC_SYNTHETIC", two_packages, 1);
    assert_ok(onward_topology_describe(text, sizeof text));
    assert_string_equal(text, "2 packages, 2 NUMA nodes, 8 cores, 16 hardware threads");
    assert_ok(onward_topology_describe(text, 5));
    assert_string_equal(text, "2 pa");
}

static void assert_cores(const char *machine, const char *allowed, const char *const *expected)
{
    struct onward_cpus set = cpus(allowed), *cores;
    setenv("HWLOC_SYNTHETIC", machine, 1);
    int count = onward_topology_cores(&set, &cores), i = 0;
    for (; expected[i] && i < count; i++)
        assert_string_equal(text_of(cores[i]), expected[i]);
    assert_null(expected[i]);
    assert_int_equal(count, i);
    free(cores);
}

static void cores(void **state)
{
    (void)state;
    assert_cores(two_packages, "0-2,8,13,99", WORDS("0,8", "1", "2", "13"));
    assert_cores("pack:1 pu:3", "0-7", WORDS("0", "1", "2"));
    assert_cores("core:100 pu:2", "126-129,199", WORDS("126-127", "128-129", "199"));
}

static void assert_spares(const char *near, const char *allowed, const char *taken,
                          const char *const *expected)
{
    struct onward_cpus a = cpus(near), b = cpus(allowed), c = cpus(taken), spare;
    setenv("HWLOC_SYNTHETIC", two_packages, 1);
    int nth = 0;
    for (; expected[nth]; nth++) {
        assert_ok(onward_topology_spare(&a, &b, &c, nth, &spare));
        assert_string_equal(text_of(spare), expected[nth]);
    }
    assert_int_equal(onward_topology_spare(&a, &b, &c, nth, &spare), ONWARD_ERR_NOT_FOUND);
}

static void spares(void **state)
{
    (void)state;
    assert_spares("7,15", "0-15", "0,7-8,15", WORDS("6,14", "4,12", "5,13", "1,9", "2,10", "3,11"));
    assert_spares("5", "0,4-5,8,12-13", "4-5", WORDS("0,8", "13", "12"));
    assert_spares("0-15", "0-15", "0-15", WORDS(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets),  cmocka_unit_test(binding), cmocka_unit_test(description),
        cmocka_unit_test(cores), cmocka_unit_test(spares),
    };
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
