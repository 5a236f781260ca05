/* The attributes of an object are a list, which starts as NULL. `owner` is the handle that the
 * program's callbacks are given. Call these from the program's thread, unlocked. */
#ifndef OM_ATTRIBUTE_H
#define OM_ATTRIBUTE_H

#include "mpi/core/front.h"

struct om_attribute;

/* Runs the copy callbacks. After an error, `to` has what was copied so far. */
int om_attributes_copy(struct om_attribute *const *from, void *owner, struct om_attribute **to);

/* Runs the delete callbacks, newest first. After an error, the rest are still in the list. */
int om_attributes_clear(struct om_attribute **list, void *owner);

/* Frees the list without a callback. */
void om_attributes_discard(struct om_attribute **list);

#endif
