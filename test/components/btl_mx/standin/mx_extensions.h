#ifndef MX_EXTENSIONS_H
#define MX_EXTENSIONS_H

#include "myriexpress.h"

mx_return_t mx_iconnect(mx_endpoint_t self, uint64_t nic, uint32_t id, uint32_t key, uint64_t match,
                        void *context, mx_request_t *handle);

#endif
