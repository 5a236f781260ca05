/* The predefined datatypes. Those of Fortran have the sizes that its usual compilers give them. */
#include "mpi/datatype/datatype.h"

#include <wchar.h>

/* The ABI's handles are pointers, which cannot index an initialiser; hence the numbers. */
#define SLOT(number) [(number)-512]

#define NAMED(own, like, text, bytes, align) \
    &(struct om_type) \
    { \
        .magic = OM_TYPE_MAGIC, .committed = true, .dense = true, .plain = true, .size = (bytes), \
        .extent = (bytes), .true_extent = (bytes), .handle = (own), .basic = (like), \
        .elements = 1, .alignment = (align), .shape = {OM_UNIT_RUN, .size = (bytes), .runs = 1}, \
        .name = {text}, \
    }

#define SIZED(mpi, bytes, align) NAMED(MPI_##mpi, MPI_##mpi, "MPI_" #mpi, bytes, align)
#define BASIC(mpi, c) SIZED(mpi, sizeof(c), _Alignof(c))

/* The struct { first value; second index; } of MPI_MINLOC and MPI_MAXLOC. */
#define ROUND_UP(size, c) (((size) + _Alignof(c) - 1) / _Alignof(c) * _Alignof(c))
#define PAIR_END(first, second) (ROUND_UP(sizeof(first), second) + sizeof(second))
#define PAIR_IS_DENSE(first, second) (PAIR_END(first, second) == sizeof(first) + sizeof(second))
#define PAIR(mpi, first_mpi, first, second_mpi, second) \
    &(struct om_type) \
    { \
        .magic = OM_TYPE_MAGIC, .committed = true, .dense = PAIR_IS_DENSE(first, second), \
        .plain = ROUND_UP(PAIR_END(first, second), first) == sizeof(first) + sizeof(second), \
        .size = sizeof(first) + sizeof(second), \
        .extent = ROUND_UP(PAIR_END(first, second), first), \
        .true_extent = PAIR_END(first, second), .handle = MPI_##mpi, .basic = MPI_##mpi, \
        .elements = 2, .alignment = _Alignof(struct { \
                           first value; \
                           second index; \
                       }), \
        .block_count = 2, .repeats = 1, \
        .blocks = (struct om_block[]){{0, 1, BASIC(first_mpi, first), 0}, \
                                      {ROUND_UP(sizeof(first), second), 1, \
                                       BASIC(second_mpi, second), sizeof(first)}}, \
        .shape = {PAIR_IS_DENSE(first, second) ? OM_UNIT_RUN : OM_UNIT_VARIED, \
                  .size = sizeof(first) + sizeof(second), \
                  .runs = PAIR_IS_DENSE(first, second) ? 1 : 2, \
                  .places = (const MPI_Aint[]){0, ROUND_UP(sizeof(first), second)}, \
                  .offsets = (const size_t[]){0, sizeof(first), sizeof(first) + sizeof(second)}}, \
        .name = "MPI_" #mpi \
    }

struct om_type *const om_predefined_types[OM_PREDEFINED_TYPES] = {
    SLOT(513) = BASIC(AINT, MPI_Aint),
    SLOT(514) = BASIC(COUNT, MPI_Count),
    SLOT(515) = BASIC(OFFSET, MPI_Offset),
    SLOT(519) = BASIC(PACKED, char),
    SLOT(520) = BASIC(SHORT, short),
    SLOT(521) = BASIC(INT, int),
    SLOT(522) = BASIC(LONG, long),
    SLOT(523) = BASIC(LONG_LONG_INT, long long),
    SLOT(524) = BASIC(UNSIGNED_SHORT, unsigned short),
    SLOT(525) = BASIC(UNSIGNED, unsigned),
    SLOT(526) = BASIC(UNSIGNED_LONG, unsigned long),
    SLOT(527) = BASIC(UNSIGNED_LONG_LONG, unsigned long long),
    SLOT(528) = BASIC(FLOAT, float),
    SLOT(530) = BASIC(C_COMPLEX, float _Complex),
    SLOT(531) = BASIC(CXX_FLOAT_COMPLEX, float _Complex),
    SLOT(532) = BASIC(DOUBLE, double),
    SLOT(534) = BASIC(C_DOUBLE_COMPLEX, double _Complex),
    SLOT(535) = BASIC(CXX_DOUBLE_COMPLEX, double _Complex),
    SLOT(536) = BASIC(LOGICAL, int),
    SLOT(537) = BASIC(INTEGER, int),
    SLOT(538) = BASIC(REAL, float),
    SLOT(539) = BASIC(COMPLEX, float _Complex),
    SLOT(540) = BASIC(DOUBLE_PRECISION, double),
    SLOT(541) = BASIC(DOUBLE_COMPLEX, double _Complex),
    SLOT(542) = BASIC(CHARACTER, char),
    SLOT(544) = BASIC(LONG_DOUBLE, long double),
    SLOT(548) = BASIC(C_LONG_DOUBLE_COMPLEX, long double _Complex),
    SLOT(549) = BASIC(CXX_LONG_DOUBLE_COMPLEX, long double _Complex),
    SLOT(552) = PAIR(FLOAT_INT, FLOAT, float, INT, int),
    SLOT(553) = PAIR(DOUBLE_INT, DOUBLE, double, INT, int),
    SLOT(554) = PAIR(LONG_INT, LONG, long, INT, int),
    SLOT(555) = PAIR(2INT, INT, int, INT, int),
    SLOT(556) = PAIR(SHORT_INT, SHORT, short, INT, int),
    SLOT(557) = PAIR(LONG_DOUBLE_INT, LONG_DOUBLE, long double, INT, int),
    SLOT(560) = PAIR(2REAL, REAL, float, REAL, float),
    SLOT(561) = PAIR(2DOUBLE_PRECISION, DOUBLE_PRECISION, double, DOUBLE_PRECISION, double),
    SLOT(562) = PAIR(2INTEGER, INTEGER, int, INTEGER, int),
    SLOT(568) = BASIC(C_BOOL, bool),
    SLOT(569) = BASIC(CXX_BOOL, bool),
    SLOT(572) = BASIC(WCHAR, wchar_t),
    SLOT(576) = BASIC(INT8_T, int8_t),
    SLOT(577) = BASIC(UINT8_T, uint8_t),
    SLOT(579) = BASIC(CHAR, char),
    SLOT(580) = BASIC(SIGNED_CHAR, signed char),
    SLOT(581) = BASIC(UNSIGNED_CHAR, unsigned char),
    SLOT(583) = BASIC(BYTE, char),
    SLOT(584) = BASIC(INT16_T, int16_t),
    SLOT(585) = BASIC(UINT16_T, uint16_t),
    SLOT(OM_FLOAT16) = NAMED((MPI_Datatype)OM_FLOAT16, MPI_REAL2, "MPIX_C_FLOAT16", 2, 2),
    SLOT(592) = BASIC(INT32_T, int32_t),
    SLOT(593) = BASIC(UINT32_T, uint32_t),
    SLOT(600) = BASIC(INT64_T, int64_t),
    SLOT(601) = BASIC(UINT64_T, uint64_t),
    SLOT(704) = SIZED(LOGICAL1, 1, 1),
    SLOT(705) = SIZED(INTEGER1, 1, 1),
    SLOT(712) = SIZED(LOGICAL2, 2, 2),
    SLOT(713) = SIZED(INTEGER2, 2, 2),
    SLOT(714) = SIZED(REAL2, 2, 2),
    SLOT(720) = SIZED(LOGICAL4, 4, 4),
    SLOT(721) = SIZED(INTEGER4, 4, 4),
    SLOT(722) = SIZED(REAL4, 4, 4),
    SLOT(723) = SIZED(COMPLEX4, 4, 2),
    SLOT(728) = SIZED(LOGICAL8, 8, 8),
    SLOT(729) = SIZED(INTEGER8, 8, 8),
    SLOT(730) = SIZED(REAL8, 8, 8),
    SLOT(731) = SIZED(COMPLEX8, 8, 4),
    SLOT(736) = SIZED(LOGICAL16, 16, 16),
    SLOT(737) = SIZED(INTEGER16, 16, 16),
    SLOT(738) = SIZED(REAL16, 16, 16),
    SLOT(739) = SIZED(COMPLEX16, 16, 8),
    SLOT(747) = SIZED(COMPLEX32, 32, 16),
};
