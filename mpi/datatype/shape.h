/* A type's compiled form: a few strided loops around one unit. Constructors that say the same in
 * different ways give the same shape, so a subarray's face is one loop over one run. */
#ifndef OM_SHAPE_H
#define OM_SHAPE_H

#include "mpi/core/front.h"

enum { OM_LOOPS = 4 };

enum om_unit {
    OM_UNIT_RUN,    /* consecutive bytes */
    OM_UNIT_EQUAL,  /* runs of one length, at `places` */
    OM_UNIT_VARIED, /* runs of any length, at `places` */
    OM_UNIT_BLOCKS  /* the blocks of `tree`, which have too many runs for a table */
};

struct om_shape {
    enum om_unit unit;
    int loop_count;
    MPI_Aint origin; /* is added to every displacement */
    size_t size;     /* of the unit, in bytes */
    size_t runs;     /* of the unit; at most that many for OM_UNIT_BLOCKS */
    const MPI_Aint *places;
    const size_t *offsets; /* OM_UNIT_VARIED: where each run starts in the stream, then `size` */
    const struct om_type *tree;
    struct om_loop {
        size_t count;
        MPI_Aint stride;
    } loops[OM_LOOPS]; /* the innermost first */
};

/* At most how many runs the unit has inside its `level` innermost loops. */
static inline size_t om_shape_runs(const struct om_shape *shape, int level)
{
    size_t runs = shape->runs;
    for (int i = 0; i < level; i++)
        runs *= shape->loops[i].count;
    return runs;
}

/* Gives a finished type its shape, from the shapes of its parts. */
void om_shape_compile(struct om_type *type);

#endif
