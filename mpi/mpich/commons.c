/* The library that onward-run preloads has these too. */
#include "commons.h"

_Alignas(16) struct om_mpipriv1 mpipriv1_;
_Alignas(16) struct om_mpipriv2 mpipriv2_;
_Alignas(16) char mpiprivc_[2];
_Alignas(16) int mpifcmb5_, mpifcmb9_, mpifcmba_;
