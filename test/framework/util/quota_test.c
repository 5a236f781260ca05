/* The quota reader, on copies of the files that hosts and containers show. */
#include "support/support.h"
#include "util/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define GROUPS "proc/self/cgroup"
#define MOUNTS "proc/self/mountinfo"
#define UNIFIED "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

/* `files` holds names and contents in turn. */
static void assert_quota(double expected, const char *const *files)
{
    char root[] = "/tmp/onward-quota-XXXXXX", path[PATH_MAX];
    assert_non_null(mkdtemp(root));
    for (; *files; files += 2) {
        snprintf(path, sizeof path, "%s/%s", root, files[0]);
        for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        FILE *file = fopen(path, "we");
        assert_non_null(file);
        fputs(files[1], file);
        fclose(file);
    }
    double quota = ow_cpu_quota_under(root);
    struct outcome removal = run_command(WORDS("rm", "-r", root));
    outcome_free(&removal);
    assert_int_equal((int)(quota * 100), (int)(expected * 100));
}

static void version_2(void **state)
{
    (void)state;
    assert_quota(1.5, WORDS(GROUPS, "0::/\n", MOUNTS, UNIFIED, "cg/cpu.max", "150000 100000\n"));
    assert_quota(0, WORDS(GROUPS, "0::/\n", MOUNTS, UNIFIED, "cg/cpu.max", "max 100000\n"));
}

static void the_tightest_ancestor_counts(void **state)
{
    (void)state;
    assert_quota(0.5, WORDS(GROUPS, "0::/a/b:c/d\n", MOUNTS, UNIFIED, "cg/a/cpu.max", "400 100\n",
                            "cg/a/b:c/cpu.max", "50 100\n", "cg/a/b:c/d/cpu.max", "max 100\n",
                            "cg/a/other/cpu.max", "1 100\n", "cpu.max", "1 100\n"));
}

static void version_1(void **state)
{
    (void)state;
    static const char groups[] = "4:cpuset:/set\n3:cpu,cpuacct:/job\n0::/\n";
    static const char mounts[] = "31 24 0:27 / /set rw - cgroup cgroup rw,cpuset\n"
                                 "32 24 0:28 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n" UNIFIED;
    assert_quota(2, WORDS(GROUPS, groups, MOUNTS, mounts, "cpu/job/cpu.cfs_quota_us", "200000\n",
                          "cpu/job/cpu.cfs_period_us", "100000\n", "cpu/cpu.cfs_quota_us", "-1\n",
                          "cpu/cpu.cfs_period_us", "100000\n", "set/job/cpu.cfs_quota_us", "10\n",
                          "set/job/cpu.cfs_period_us", "100\n"));
}

static void a_container_mounts_only_its_own_group(void **state)
{
    (void)state;
    static const char mounts[] = "32 24 0:28 /box\\134x2d1 /my\\040cpu ro - cgroup cgroup rw,cpu\n";
    assert_quota(0.25, WORDS(GROUPS, "3:cpu:/box\\x2d1\n", MOUNTS, mounts,
                             "my cpu/cpu.cfs_quota_us", "25\n", "my cpu/cpu.cfs_period_us", "100"));
    assert_quota(0, WORDS(GROUPS, "3:cpu:/box\\x2d12\n", MOUNTS, mounts, "my cpu/cpu.cfs_quota_us",
                          "25\n", "my cpu/cpu.cfs_period_us", "100"));
}

static void missing_or_broken_files_mean_no_quota(void **state)
{
    (void)state;
    assert_quota(0, WORDS(NULL));
    assert_quota(0, WORDS(GROUPS, "junk\n1:\n0::\n", MOUNTS, "junk\n - cgroup2 \n"));
    assert_quota(0, WORDS(GROUPS, "0::/\n", MOUNTS, UNIFIED, "cg/cpu.max", "100 0\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2),
        cmocka_unit_test(the_tightest_ancestor_counts),
        cmocka_unit_test(version_1),
        cmocka_unit_test(a_container_mounts_only_its_own_group),
        cmocka_unit_test(missing_or_broken_files_mean_no_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
