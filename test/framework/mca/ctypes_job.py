"""Joins a job through a libonward that is loaded with RTLD_LOCAL, as language bindings load it."""
import ctypes
import os
import sys

# By a relative path, and then from elsewhere: the library must still find its components.
os.chdir(sys.argv[1])
onward = ctypes.CDLL("./libonward.so", mode=ctypes.RTLD_LOCAL)
os.chdir("/")
assert not hasattr(ctypes.CDLL(None), "onward_init")
onward.onward_last_error.restype = ctypes.c_char_p


def check(status):
    if status != 0:
        sys.exit(onward.onward_last_error().decode())


world = ctypes.c_void_p()
check(onward.onward_param_set(b"btl", b"self,sm"))
check(onward.onward_init(0, ctypes.byref(world)))
check(onward.onward_barrier(world))
check(onward.onward_finalize())
print("rank", os.environ["ONWARD_RANK"], "passed the barrier")
