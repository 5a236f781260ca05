/* MPI_Dims_create: of all the ways to factor a number, the one whose largest and smallest factors
 * are closest; and of those, the one whose smallest factor is largest, then its next smallest,
 * and so on. */
#include "mpi/core/error.h"

#include <limits.h>
#include <string.h>

/* No int has more divisors, or as many factors above 1. */
enum { MAX_DIVISORS = 1600, MAX_FACTORS = 31 };

struct search {
    int divisors[MAX_DIVISORS], divisor_count; /* ascending */
    int wanted, spread;
    int trial[MAX_FACTORS], best[MAX_FACTORS]; /* descending */
};

/* Exact up to INT_MAX, and otherwise merely more. */
static int64_t power(int64_t base, int exponent)
{
    int64_t result = 1;
    while (exponent-- > 0 && result <= INT_MAX)
        result *= base;
    return result;
}

static void find_divisors(struct search *search, int number)
{
    int count = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            search->divisors[count++] = divisor;
    for (int i = count; i-- > 0;)
        if (number / search->divisors[i] != search->divisors[i])
            search->divisors[count++] = number / search->divisors[i];
    search->divisor_count = count;
}

/* For a trial whose factors are no further apart than the best one's. */
static bool is_better(const struct search *search)
{
    int i = search->wanted - 1;
    if (search->trial[0] - search->trial[i] < search->spread)
        return true;
    while (i > 0 && search->trial[i] == search->best[i])
        i--;
    return search->trial[i] > search->best[i];
}

/* Tries each way to factor `rest` into the dimensions from `dimension` on, with no factor above
 * `limit`. */
static void try_factors(struct search *search, int dimension, int rest, int limit)
{
    int later = search->wanted - dimension - 1;
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= limit; i++) {
        int factor = search->divisors[i];
        if (rest % factor != 0 || power(factor, later + 1) < rest)
            continue;
        search->trial[dimension] = factor;
        /* What every factor must be to do as well. The first factor only grows from try to try. */
        int least = search->trial[0] - search->spread;
        if (least > 0 && (factor < least || power(least, later) > rest / factor))
            return;
        if (later > 0) {
            try_factors(search, dimension + 1, rest / factor, factor);
        } else if (is_better(search)) {
            search->spread = search->trial[0] - factor;
            memcpy(search->best, search->trial, sizeof search->best);
        }
    }
}

static int fill_in(int nnodes, int ndims, int dims[])
{
    if (nnodes < 1 || ndims < 0)
        return OM_FAIL(ndims < 0 ? MPI_ERR_DIMS : MPI_ERR_ARG,
                       "there is no grid of %d cells in %d dimensions", nnodes, ndims);
    if (ndims > 0 && !dims)
        return OM_FAIL(MPI_ERR_ARG, "the array of dimensions is NULL");
    struct search search = {.spread = INT_MAX};
    int rest = nnodes;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] < 0 || (dims[i] > 0 && rest % dims[i] != 0))
            return OM_FAIL(MPI_ERR_DIMS, "a size of %d in dimension %d fits no grid of %d cells",
                           dims[i], i, nnodes);
        rest /= dims[i] ? dims[i] : 1;
        search.wanted += dims[i] == 0 && search.wanted < MAX_FACTORS;
    }
    if (search.wanted == 0)
        return rest == 1 ? 0
                         : OM_FAIL(MPI_ERR_DIMS, "the sizes given make %d cells, not %d",
                                   nnodes / rest, nnodes);
    find_divisors(&search, rest);
    try_factors(&search, 0, rest, rest);
    for (int i = 0, used = 0; i < ndims; i++)
        if (dims[i] == 0)
            dims[i] = used < search.wanted ? search.best[used++] : 1;
    return 0;
}

int PMPI_Dims_create(int nnodes, int ndims, int dims[])
{
    return om_raise(MPI_COMM_NULL, __func__, fill_in(nnodes, ndims, dims));
}
