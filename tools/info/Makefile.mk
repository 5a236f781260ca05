bin_PROGRAMS += tools/onward-info
tools_onward_info_SOURCES = \
    tools/info/info.h \
    tools/info/main.c \
    tools/info/parsable.c \
    tools/info/pretty.c
tools_onward_info_LDFLAGS =
tools_onward_info_LDADD = libonward.la
dist_man_MANS += tools/info/onward-info.1
