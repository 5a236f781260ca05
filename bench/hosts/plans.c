/* `plans HOSTS NAME BYTES [NAME BYTES]...` prints "plan NAME BYTES MESSAGES DATA" for each
 * collective: what all ranks' plans send between hosts. HOSTS has a character for each rank. */
#include "tally.h"

#include <err.h>
#include <onward.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS_MAX = 256 };

static void must(int status)
{
    if (status != ONWARD_OK)
        errx(1, "%s", onward_last_error());
}

static enum onward_collective_kind kind_named(const char *name)
{
    name = strcmp(name, "bcast") == 0 ? "broadcast" : name;
    for (enum onward_collective_kind kind = 0; kind < ONWARD_COLLECTIVE_KINDS; kind++)
        if (strcmp(onward_collective_name(kind), name) == 0)
            return kind;
    errx(2, "'%s' is no collective", name);
}

int main(int argc, char **argv)
{
    if (argc % 2 != 0 || strlen(argv[1]) > RANKS_MAX)
        errx(2, "usage: plans HOSTS NAME BYTES [NAME BYTES]...");
    static int hosts[RANKS_MAX];
    static onward_group *worlds[RANKS_MAX];
    int size = (int)strlen(argv[1]);
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = (int)(strchr(argv[1], argv[1][rank]) - argv[1]);
    for (int rank = 0; rank < size; rank++) {
        onward_context *context;
        must(onward_context_create(ONWARD_THREAD_SINGLE, &context));
        must(onward_coll_simulate(context, rank, size, hosts, &worlds[rank]));
    }
    for (char **word = argv + 2; *word; word += 2) {
        struct tally tally = {0};
        for (int rank = 0; rank < size; rank++) {
            onward_coll_plan *plan = NULL;
            must(tally_collective(worlds[rank], kind_named(word[0]), strtoul(word[1], NULL, 10),
                                  &tally, &plan));
            onward_coll_plan_free(plan);
        }
        printf("plan %s %s %zu %zu\n", word[0], word[1], tally.messages, tally.sent);
    }
    return 0;
}
