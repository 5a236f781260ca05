/* onward-bench: the command line and the table. */
#include "bench.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 64 << 20, USUAL_CAPACITY = 8 << 20 };

static bool csv, sweep;

void check(int status)
{
    if (status < 0)
        onward_abort(1, "onward-bench: %s", onward_last_error());
}

static void usage(void)
{
    puts("usage: onward-run -n 2 [--mca NAME VALUE]... onward-bench [OPTION]... [MEASURE]...\n\n"
         "Measures Onward between the first rank and the last. By default, all of:");
    for (const struct measure *measure = measures; measure->name; measure++)
        printf("  %-10s %s\n", measure->name, measure->help);
    puts("\n  --sweep    latency and bandwidth at each power of two from 1 byte to 64 MiB\n"
         "  --csv      comma-separated values instead of a table\n"
         "  --help, --version");
}

static void print_row(const struct measure *measure, size_t bytes, double figure)
{
    static const char *const units[] = {"B", "KiB", "MiB"};
    char size[32] = "";
    int unit = bytes >= 1 << 20 ? 2 : bytes >= 1 << 10;
    if (bytes)
        snprintf(size, sizeof size, "%zu %s", bytes >> 10 * unit, units[unit]);
    if (csv)
        printf("%s,%zu,%.4g,%s\n", measure->name, bytes, figure, measure->unit);
    else
        printf("%-10s %8s %10.*f %s\n", measure->name, size, figure < 1 ? 3 : 1, figure,
               measure->unit);
    fflush(stdout);
}

/* Each row is printed as it is measured. With CSV, which is usually redirected, so is its name. */
static void run(struct bench *bench, const struct measure *measure)
{
    bool swept = sweep && measure->sweeps;
    if (csv && bench->rank == 0)
        fprintf(stderr, "measuring %s\n", measure->name);
    for (size_t i = 0; swept ? (size_t)1 << i <= LARGEST : i == 0 || (i < 4 && measure->sizes[i]);
         i++) {
        bench->bytes = swept ? (size_t)1 << i : measure->sizes[i];
        double figure = measure->run(bench);
        if (bench->rank == 0)
            print_row(measure, bench->bytes, figure);
    }
}

static const struct measure *find(const char *name)
{
    for (const struct measure *measure = measures; measure->name; measure++)
        if (strcmp(measure->name, name) == 0)
            return measure;
    onward_abort(2, "onward-bench: there is no measure \"%s\"; see onward-bench --help", name);
}

static void run_all(onward_group *pair, int last, char **names)
{
    struct bench bench = {.pair = pair,
                          .rank = onward_group_rank(pair),
                          .capacity = sweep ? LARGEST : USUAL_CAPACITY};
    bench.out = malloc(bench.capacity);
    bench.in = malloc(bench.capacity);
    if (!bench.out || !bench.in)
        onward_abort(1, "onward-bench: out of memory");
    memset(bench.out, 1, bench.capacity);
    memset(bench.in, 2, bench.capacity);
    if (bench.rank == 0 && csv)
        puts("measure,bytes,value,unit");
    else if (bench.rank == 0)
        printf("Onward %s, rank 0 to rank %d over %s, %s helpers\n", onward_version(), last,
               onward_route_name(onward_group_context(pair), last),
               onward_async_count() ? "with" : "without");
    for (const struct measure *measure = measures; !*names && measure->name; measure++)
        run(&bench, measure);
    for (; *names; names++)
        run(&bench, find(*names));
    free(bench.in);
    free(bench.out);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"csv", 0, NULL, 'c'},
                                            {"sweep", 0, NULL, 's'},
                                            {"help", 0, NULL, 'h'},
                                            {"version", 0, NULL, 'V'},
                                            {0}};
    const char *unknown = NULL;
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, "hV", options, NULL)) != -1;) {
        csv |= option == 'c';
        sweep |= option == 's';
        unknown = option == '?' && !unknown ? argv[optind - 1] : unknown;
        if (option == 'h')
            usage();
        if (option == 'V')
            printf("onward-bench (Onward) %s\n", onward_version());
        if (option == 'h' || option == 'V')
            return 0;
    }
    onward_group *world, *pair;
    check(onward_init(0, &world));
    int last = onward_group_size(world) - 1;
    if (unknown)
        onward_abort(2, "onward-bench: there is no option %s; see onward-bench --help", unknown);
    for (char **name = argv + optind; *name; name++)
        find(*name);
    if (last == 0)
        onward_abort(2, "onward-bench needs two ranks: run it as onward-run -n 2 onward-bench");
    check(onward_group_create(world, 2, (int[]){0, last}, 0, &pair));
    if (pair)
        run_all(pair, last, argv + optind);
    check(onward_finalize());
    return 0;
}
