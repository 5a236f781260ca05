/* Poll functions, as finalizing sees them. */
#ifndef OM_ASYNC_H
#define OM_ASYNC_H

/* Blocks until every function of MPIX_Async_start is done. */
int om_async_finish(void);

#endif
