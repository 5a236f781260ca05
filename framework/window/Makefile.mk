libonward_la_SOURCES += framework/window/create.c
