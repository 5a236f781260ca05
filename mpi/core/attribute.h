/* The attributes of a communicator or datatype are a list, which starts as NULL. `owner` is the
 * handle that the program's callbacks are given. Call these from the program's thread, unlocked. */
#ifndef OW_MPI_ATTRIBUTE_H
#define OW_MPI_ATTRIBUTE_H

#include "mpi/core/front.h"

struct ow_attribute;

/* Runs the copy callbacks. After an error, `to` has what was copied so far. */
int ow_attributes_copy(struct ow_attribute *const *from, void *owner, struct ow_attribute **to);

/* Runs the delete callbacks, newest first. After an error, the rest are still in the list. */
int ow_attributes_clear(struct ow_attribute **list, void *owner);

/* Frees the list without a callback. */
void ow_attributes_discard(struct ow_attribute **list);

#endif
