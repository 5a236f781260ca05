/* Pretended hosts, for components that serve only groups on several. */
#include "check.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define HOSTS_VARIABLE "ONWARD_CHECK_HOSTS"

/* The library tells hosts apart by their names, and finds this before the C library's. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
// NOLINTNEXTLINE(readability-redundant-declaration): this one exports it
ONWARD_API int gethostname(char *name, size_t length);
int gethostname(char *name, size_t length)
{
    const char *hosts = getenv(HOSTS_VARIABLE);
    struct utsname real;
    if (hosts && *hosts)
        snprintf(name, length, "host-%c", hosts[(size_t)part.rank % strlen(hosts)]);
    else if (uname(&real) == 0)
        snprintf(name, length, "%s", real.nodename);
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void pretend(const char *hosts, const struct rule *rule, int patience,
                    struct finding *finding)
{
    if (setenv(HOSTS_VARIABLE, hosts, 1) != 0 ||
        setenv("ONWARD_MCA_btl_tcp_if_include", "lo", 1) != 0)
        err(2, "cannot pretend hosts");
    run_rule(rule, patience, finding);
    unsetenv(HOSTS_VARIABLE);
    size_t used = strlen(finding->why);
    snprintf(finding->why + used, sizeof finding->why - used, " (with --hosts %s)", hosts);
}

void run_rule_on(const char *hosts, const struct rule *rule, int patience, struct finding *finding)
{
    if (hosts) {
        pretend(hosts, rule, patience, finding);
        return;
    }
    run_rule(rule, patience, finding);
    if (part.suite != &coll_suite || finding->verdict != SKIPPED)
        return;
    /* What the component leaves to others on the second, it may have passed on the first. */
    struct finding in_turn;
    pretend("aabbccd", rule, patience, finding);
    if (finding->verdict == FAILED)
        return;
    pretend("ab", rule, patience, &in_turn);
    if (in_turn.verdict != SKIPPED)
        *finding = in_turn;
}
