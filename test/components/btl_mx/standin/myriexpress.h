/* The part of the MX 1.2 interface that btl_mx uses, for the stand-in library. */
#ifndef MYRIEXPRESS_H
#define MYRIEXPRESS_H

#include <stdint.h>

#define MX_API 0x301
#define MX_ANY_NIC 0xffffffff
#define MX_ANY_ENDPOINT 0xffffffff

typedef enum {
    MX_SUCCESS = 0,
    MX_FAILURE = 2,
    MX_ALREADY_INITIALIZED = 3,
    MX_NOT_INITIALIZED = 4,
    MX_NO_DEV = 5,
    MX_BAD_SEG_CNT = 12,
    MX_BAD_REQUEST = 13,
    MX_BAD_MATCH_MASK = 14,
    MX_NO_RESOURCES = 15,
} mx_return_t;

typedef enum {
    MX_STATUS_SUCCESS = 0,
    MX_STATUS_TRUNCATED = 5,
    MX_STATUS_ENDPOINT_UNREACHABLE = 9,
    MX_STATUS_BAD_KEY = 11,
    MX_STATUS_ABORTED = 14,
} mx_status_code_t;

typedef struct mx_endpoint *mx_endpoint_t;
typedef union mx_request *mx_request_t;
typedef struct mx_param mx_param_t;
typedef mx_return_t (*mx_error_handler_t)(char *, mx_return_t);

typedef struct {
    uint64_t stuff[2];
} mx_endpoint_addr_t;

typedef struct {
    void *segment_ptr;
    uint32_t segment_length;
} mx_segment_t;

typedef struct {
    mx_status_code_t code;
    mx_endpoint_addr_t source;
    uint64_t match_info;
    uint32_t msg_length, xfer_length;
    void *context;
} mx_status_t;

extern mx_return_t (*const MX_ERRORS_RETURN)(char *, mx_return_t);

#define mx_init() mx__init_api(MX_API)
mx_return_t mx__init_api(int api);
mx_return_t mx_finalize(void);
mx_error_handler_t mx_set_error_handler(mx_error_handler_t handler);
mx_return_t mx_open_endpoint(uint32_t board, uint32_t id, uint32_t key, mx_param_t *params,
                             uint32_t count, mx_endpoint_t *result);
mx_return_t mx_close_endpoint(mx_endpoint_t self);
mx_return_t mx_get_endpoint_addr(mx_endpoint_t self, mx_endpoint_addr_t *address);
mx_return_t mx_decompose_endpoint_addr(mx_endpoint_addr_t address, uint64_t *nic, uint32_t *id);
mx_return_t mx_isend(mx_endpoint_t self, mx_segment_t *segments, uint32_t count,
                     mx_endpoint_addr_t to, uint64_t match, void *context, mx_request_t *handle);
mx_return_t mx_irecv(mx_endpoint_t self, mx_segment_t *segments, uint32_t count, uint64_t match,
                     uint64_t mask, void *context, mx_request_t *handle);
mx_return_t mx_test_any(mx_endpoint_t self, uint64_t match, uint64_t mask, mx_status_t *status,
                        uint32_t *found);
mx_return_t mx_cancel(mx_endpoint_t self, mx_request_t *handle, uint32_t *cancelled);
const char *mx_strerror(mx_return_t code);
const char *mx_strstatus(mx_status_code_t code);

#endif
