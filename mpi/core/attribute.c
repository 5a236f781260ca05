/* Attributes of communicators, datatypes and windows, and their keys. All of it is under om_lock().
 */
#include "mpi/core/attribute.h"

#include "mpi/comm/comm.h"
#include "mpi/core/object.h"
#include "mpi/datatype/datatype.h"

#include <limits.h>
#include <stdlib.h>

struct key {
    enum om_kind kind;
    union {
        MPI_Comm_copy_attr_function *comm;
        MPI_Type_copy_attr_function *type;
        MPI_Win_copy_attr_function *win; /* never called, as no call copies a window */
    } copy;
    union {
        MPI_Comm_delete_attr_function *comm;
        MPI_Type_delete_attr_function *type;
        MPI_Win_delete_attr_function *win;
    } delete;
    void *state;
    enum om_form form;
    om_copy_caller *copy_caller; /* both NULL for the standard ABI */
    om_delete_caller *delete_caller;
    int id;
    long references; /* one until it is freed, and one for each attribute */
    bool freed;
};

struct om_attribute {
    struct om_attribute *next; /* an older one */
    struct key *key;
    struct value {
        enum om_form form;
        void *whole; /* the pointer, or the integer as an MPI_Aint */
        int narrow;  /* the integer as an int */
    } value;
};

static struct value value_make(enum om_form form, void *whole)
{
    return (struct value){form, whole, (int)(intptr_t)whole};
}

/* What a call or callback of this form is given. */
static void *value_seen(struct value *value, enum om_form form)
{
    if (form != OM_POINTER || value->form == OM_POINTER)
        return value->whole;
    return value->form == OM_AINT ? (void *)&value->whole : &value->narrow;
}

/* Key FIRST_KEY + i is keys[i], which is NULL when free. Lower numbers are the ABI's. */
enum { FIRST_KEY = 4096 };
static struct key **keys;
static size_t key_count;

static int key_create(struct key model, int *keyval)
{
    int error = OM_CHECK_POINTER(keyval);
    if (error)
        return error;
    struct key *key = malloc(sizeof *key);
    if (!key)
        return om_no_memory();
    om_lock();
    size_t slot = 0;
    while (slot < key_count && keys[slot])
        slot++;
    struct key **table = slot < key_count ? keys : reallocarray(keys, slot + 1, sizeof(void *));
    if (table) {
        keys = table;
        key_count += slot == key_count;
        *key = model;
        key->references = 1;
        key->id = *keyval = FIRST_KEY + (int)slot;
        keys[slot] = key;
    } else {
        free(key);
        error = om_no_memory();
    }
    om_unlock();
    return error;
}

void om_key_set_callers(int key, enum om_form form, om_copy_caller *copy, om_delete_caller *delete)
{
    om_lock();
    struct key *own = keys[key - FIRST_KEY];
    own->form = form;
    own->copy_caller = copy;
    own->delete_caller = delete;
    om_unlock();
}

static int key_hold(enum om_kind kind, int id, struct key **key)
{
    om_lock();
    *key = id >= FIRST_KEY && (size_t)(id - FIRST_KEY) < key_count ? keys[id - FIRST_KEY] : NULL;
    bool found = *key && (*key)->kind == kind;
    if (found)
        (*key)->references++;
    om_unlock();
    return found ? 0
                 : OM_FAIL(MPI_ERR_KEYVAL, "%d is not a key that the program made for a %s", id,
                           om_kind_name(kind));
}

static void key_release(struct key *key)
{
    om_lock();
    if (--key->references == 0) {
        keys[key->id - FIRST_KEY] = NULL;
        free(key);
    }
    om_unlock();
}

static int key_free(enum om_kind kind, int *keyval)
{
    struct key *key;
    int error = OM_CHECK_POINTER(keyval);
    if (error || (error = key_hold(kind, *keyval, &key)))
        return error;
    /* Some libraries free a key in its own delete callback, and so once for each attribute. */
    om_lock();
    key->references -= !key->freed;
    key->freed = true;
    om_unlock();
    key_release(key);
    *keyval = MPI_KEYVAL_INVALID;
    return 0;
}

static int callback_error(int code, const char *which, const struct key *key)
{
    return code ? OM_FAIL(code < 0 ? MPI_ERR_OTHER : code,
                          "the %s callback of attribute key %d returned %d", which, key->id, code)
                : 0;
}

static struct om_attribute **find(struct om_attribute **list, const struct key *key)
{
    while (*list && (*list)->key != key)
        list = &(*list)->next;
    return list;
}

static bool lookup(struct om_attribute **list, const struct key *key, enum om_form form,
                   void **value)
{
    om_lock();
    struct om_attribute *attribute = *find(list, key);
    if (attribute)
        *value = value_seen(&attribute->value, form);
    om_unlock();
    return attribute;
}

static int add(struct om_attribute **list, struct key *key, struct value value)
{
    struct om_attribute *attribute = malloc(sizeof *attribute);
    if (!attribute)
        return om_no_memory();
    om_lock();
    *attribute = (struct om_attribute){*list, key, value};
    key->references++;
    *list = attribute;
    om_unlock();
    return 0;
}

static int call_delete(const struct key *key, void *owner, void *value)
{
    if (key->delete_caller)
        return key->delete_caller(key->form, (om_callback *)key->delete.comm, owner, key->id, value,
                                  key->state);
    return key->kind == OM_COMM   ? key->delete.comm(owner, key->id, value, key->state)
           : key->kind == OM_TYPE ? key->delete.type(owner, key->id, value, key->state)
                                  : key->delete.win(owner, key->id, value, key->state);
}

/* The attribute is off the list during its callback, which may change the list. */
static int drop(struct om_attribute **list, void *owner, struct om_attribute *attribute)
{
    struct key *key = attribute->key;
    int code =
        key->delete.comm ? call_delete(key, owner, value_seen(&attribute->value, key->form)) : 0;
    if (code) {
        om_lock();
        attribute->next = *list;
        *list = attribute;
        om_unlock();
        return callback_error(code, "delete", key);
    }
    key_release(key);
    free(attribute);
    return 0;
}

/* Unlinks the attribute with this key, or the newest if `key` is NULL. */
static struct om_attribute *take(struct om_attribute **list, const struct key *key)
{
    om_lock();
    struct om_attribute **link = key ? find(list, key) : list, *attribute = *link;
    if (attribute)
        *link = attribute->next;
    om_unlock();
    return attribute;
}

int om_attributes_clear(struct om_attribute **list, void *owner)
{
    int error = 0;
    for (struct om_attribute *attribute; !error && (attribute = take(list, NULL));)
        error = drop(list, owner, attribute);
    return error;
}

void om_attributes_discard(struct om_attribute **list)
{
    for (struct om_attribute *attribute; (attribute = take(list, NULL));) {
        key_release(attribute->key);
        free(attribute);
    }
}

static int call_copy(const struct key *key, void *owner, void *in, void **out, int *keep)
{
    if (key->copy_caller)
        return key->copy_caller(key->form, (om_callback *)key->copy.comm, owner, key->id,
                                key->state, in, out, keep);
    return key->kind == OM_COMM ? key->copy.comm(owner, key->id, key->state, in, out, keep)
                                : key->copy.type(owner, key->id, key->state, in, out, keep);
}

static int copy_one(struct om_attribute *from, void *owner, struct om_attribute **to)
{
    struct key *key = from->key;
    void *in = value_seen(&from->value, key->form), *out = in;
    int keep = key->copy.comm == MPI_COMM_DUP_FN;
    int code = key->copy.comm && !keep ? call_copy(key, owner, in, &out, &keep) : 0;
    if (code || !keep)
        return callback_error(code, "copy", key);
    return add(to, key, out == in ? from->value : value_make(key->form, out));
}

int om_attributes_copy(struct om_attribute *const *from, void *owner, struct om_attribute **to)
{
    /* Callbacks may change the list, so they run on a snapshot, oldest first. */
    size_t count = 0;
    om_lock();
    for (const struct om_attribute *each = *from; each; each = each->next)
        count++;
    struct om_attribute *snapshot = calloc(count + 1, sizeof *snapshot), *end = snapshot;
    for (const struct om_attribute *each = *from; each && snapshot; each = each->next) {
        *end++ = *each;
        each->key->references++;
    }
    om_unlock();
    int error = snapshot ? 0 : om_no_memory();
    while (end != snapshot) {
        end--;
        if (!error)
            error = copy_one(end, owner, to);
        key_release(end->key);
    }
    free(snapshot);
    return error;
}

/* Finds an object's list, and holds the key. */
static int open_list(enum om_kind kind, void *owner, int id, struct om_attribute ***list,
                     struct key **key)
{
    struct om_comm *comm;
    struct om_type *type;
    if (kind == OM_WIN) {
        struct om_object *win = om_object_peek(kind, owner);
        if (!win)
            return om_object_refuse(kind), MPI_ERR_WIN;
        *list = &win->attributes;
        return key_hold(kind, id, key);
    }
    int error = kind == OM_COMM ? om_comm_get(owner, &comm) : om_type_get(owner, &type);
    if (error)
        return error;
    *list = kind == OM_COMM ? &comm->attributes : &type->attributes;
    return key_hold(kind, id, key);
}

/* Deletes the attribute, then sets it again if there is a value. */
static int replace(enum om_kind kind, void *owner, int id, const struct value *value)
{
    struct om_attribute **list;
    struct key *key;
    int error = open_list(kind, owner, id, &list, &key);
    if (error)
        return error;
    struct om_attribute *old = take(list, key);
    if (old)
        error = drop(list, owner, old);
    if (!error && value)
        error = add(list, key, *value);
    key_release(key);
    return error;
}

static int *predefined_value(int id)
{
    static int tag_ub = INT_MAX, io = MPI_ANY_SOURCE, host = MPI_PROC_NULL, zero;
    static _Atomic int app_number; /* any thread may store the same value */
    switch (id) {
    case MPI_TAG_UB:
        return &tag_ub;
    case MPI_IO:
        return &io;
    case MPI_HOST:
        return &host;
    case MPI_LASTUSEDCODE:
        return &om_last_error_code;
    case MPI_UNIVERSE_SIZE:
        return &om_comm_world.size;
    case MPI_WTIME_IS_GLOBAL:
        return &zero;
    case MPI_APPNUM:
        app_number = onward_app_number();
        return (int *)&app_number;
    default:
        return NULL;
    }
}

/* Fortran is given the value of a predefined attribute, where C is given its address. */
static void *predefined_seen(int id, void *place, enum om_form form)
{
    if (form == OM_POINTER || id == MPI_WIN_BASE)
        return place;
    return (void *)(id == MPI_WIN_SIZE ? *(MPI_Aint *)place : *(int *)place);
}

static int get(enum om_kind kind, void *owner, int id, enum om_form form, void **attribute_val,
               int *flag)
{
    struct om_attribute **list;
    struct key *key;
    int error = OM_CHECK_POINTER(attribute_val);
    if (error || (error = OM_CHECK_POINTER(flag)))
        return error;
    struct om_object *win = kind == OM_WIN ? om_object_peek(kind, owner) : NULL;
    if (kind == OM_COMM && om_comm_peek(owner) && predefined_value(id)) {
        *attribute_val = predefined_seen(id, predefined_value(id), form);
        *flag = true;
    } else if (win && id >= MPI_WIN_BASE && id <= MPI_WIN_MODEL) {
        *attribute_val = predefined_seen(id, win->predefined(win, id), form);
        *flag = true;
    } else if (!(error = open_list(kind, owner, id, &list, &key))) {
        *flag = lookup(list, key, form, attribute_val);
        key_release(key);
    }
    return error;
}

int om_attribute_get(const char *call, enum om_kind kind, void *owner, int key, enum om_form form,
                     void **value, int *flag)
{
    return om_raise_on(kind, owner, call, get(kind, owner, key, form, value, flag));
}

int om_attribute_set(const char *call, enum om_kind kind, void *owner, int key, enum om_form form,
                     void *value)
{
    struct value made = value_make(form, value);
    return om_raise_on(kind, owner, call, replace(kind, owner, key, &made));
}

int PMPI_Comm_create_keyval(MPI_Comm_copy_attr_function *comm_copy_attr_fn,
                            MPI_Comm_delete_attr_function *comm_delete_attr_fn, int *comm_keyval,
                            void *extra_state)
{
    struct key key = {OM_COMM, {comm_copy_attr_fn}, {comm_delete_attr_fn}, extra_state};
    return om_raise(MPI_COMM_NULL, __func__, key_create(key, comm_keyval));
}

int PMPI_Keyval_create(MPI_Copy_function *copy_fn, MPI_Delete_function *delete_fn, int *keyval,
                       void *extra_state)
{
    struct key key = {OM_COMM, {copy_fn}, {delete_fn}, extra_state};
    return om_raise(MPI_COMM_NULL, __func__, key_create(key, keyval));
}

int PMPI_Type_create_keyval(MPI_Type_copy_attr_function *type_copy_attr_fn,
                            MPI_Type_delete_attr_function *type_delete_attr_fn, int *type_keyval,
                            void *extra_state)
{
    struct key key = {
        OM_TYPE, {.type = type_copy_attr_fn}, {.type = type_delete_attr_fn}, extra_state};
    return om_raise(MPI_COMM_NULL, __func__, key_create(key, type_keyval));
}

int PMPI_Comm_free_keyval(int *comm_keyval)
{
    return om_raise(MPI_COMM_NULL, __func__, key_free(OM_COMM, comm_keyval));
}

int PMPI_Keyval_free(int *keyval)
{
    return om_raise(MPI_COMM_NULL, __func__, key_free(OM_COMM, keyval));
}

int PMPI_Type_free_keyval(int *type_keyval)
{
    return om_raise(MPI_COMM_NULL, __func__, key_free(OM_TYPE, type_keyval));
}

int PMPI_Comm_set_attr(MPI_Comm comm, int comm_keyval, void *attribute_val)
{
    return om_attribute_set(__func__, OM_COMM, comm, comm_keyval, OM_POINTER, attribute_val);
}

int PMPI_Attr_put(MPI_Comm comm, int keyval, void *attribute_val)
{
    return om_attribute_set(__func__, OM_COMM, comm, keyval, OM_POINTER, attribute_val);
}

int PMPI_Type_set_attr(MPI_Datatype datatype, int type_keyval, void *attribute_val)
{
    return om_attribute_set(__func__, OM_TYPE, datatype, type_keyval, OM_POINTER, attribute_val);
}

int PMPI_Comm_get_attr(MPI_Comm comm, int comm_keyval, void *attribute_val, int *flag)
{
    return om_attribute_get(__func__, OM_COMM, comm, comm_keyval, OM_POINTER, attribute_val, flag);
}

int PMPI_Attr_get(MPI_Comm comm, int keyval, void *attribute_val, int *flag)
{
    return om_attribute_get(__func__, OM_COMM, comm, keyval, OM_POINTER, attribute_val, flag);
}

int PMPI_Type_get_attr(MPI_Datatype datatype, int type_keyval, void *attribute_val, int *flag)
{
    return om_attribute_get(__func__, OM_TYPE, datatype, type_keyval, OM_POINTER, attribute_val,
                            flag);
}

int PMPI_Comm_delete_attr(MPI_Comm comm, int comm_keyval)
{
    return om_raise(comm, __func__, replace(OM_COMM, comm, comm_keyval, NULL));
}

int PMPI_Attr_delete(MPI_Comm comm, int keyval)
{
    return om_raise(comm, __func__, replace(OM_COMM, comm, keyval, NULL));
}

int PMPI_Type_delete_attr(MPI_Datatype datatype, int type_keyval)
{
    return om_raise(MPI_COMM_NULL, __func__, replace(OM_TYPE, datatype, type_keyval, NULL));
}

int PMPI_Win_create_keyval(MPI_Win_copy_attr_function *win_copy_attr_fn,
                           MPI_Win_delete_attr_function *win_delete_attr_fn, int *win_keyval,
                           void *extra_state)
{
    struct key key = {OM_WIN, {.win = win_copy_attr_fn}, {.win = win_delete_attr_fn}, extra_state};
    return om_raise(MPI_COMM_NULL, __func__, key_create(key, win_keyval));
}

int PMPI_Win_free_keyval(int *win_keyval)
{
    return om_raise(MPI_COMM_NULL, __func__, key_free(OM_WIN, win_keyval));
}

int PMPI_Win_set_attr(MPI_Win win, int win_keyval, void *attribute_val)
{
    return om_attribute_set(__func__, OM_WIN, win, win_keyval, OM_POINTER, attribute_val);
}

int PMPI_Win_get_attr(MPI_Win win, int win_keyval, void *attribute_val, int *flag)
{
    return om_attribute_get(__func__, OM_WIN, win, win_keyval, OM_POINTER, attribute_val, flag);
}

int PMPI_Win_delete_attr(MPI_Win win, int win_keyval)
{
    return om_raise_on(OM_WIN, win, __func__, replace(OM_WIN, win, win_keyval, NULL));
}
