# For test/fuzz/run. libFuzzer needs clang, whichever compiler the rest of the tree is built with.
OUT = build-fuzz
CLANG = clang -std=c11 -g -O1 -Werror -fsanitize=fuzzer-no-link,address,undefined \
    -fno-sanitize-recover=all
FLAGS := -D_GNU_SOURCE -DPACKAGE_VERSION='""' -DONWARD_SYSCONFDIR='""' -Iframework/include \
    -Iframework $(shell pkg-config --cflags hwloc libevent_core)
LIBS := -lltdl $(shell pkg-config --libs hwloc libevent_core)

objects = $(patsubst %.c,$(OUT)/%.o,$(wildcard $(1)))
ENGINE = $(call objects,framework/util/*.c framework/mca/*.c framework/trace/*.c \
    framework/progress/*.c) \
    $(OUT)/onward/mca_progress_default.so

$(OUT)/wire: $(call objects,test/fuzz/wire.c framework/request/*.c framework/peer/*.c \
    framework/message/*.c framework/active/*.c framework/btl/*.c framework/boot/store.c) $(ENGINE)
$(OUT)/rma: $(call objects,test/fuzz/rma.c framework/request/*.c framework/peer/*.c \
    framework/rma/*.c framework/btl/*.c framework/segment/*.c framework/boot/store.c) $(ENGINE)
$(OUT)/tcp: $(call objects,test/fuzz/tcp.c components/btl_tcp/*.c) $(ENGINE)
$(OUT)/launcher: $(call objects,test/fuzz/launcher.c tools/run/links.c \
    framework/segment/descriptor.c) $(ENGINE)
$(OUT)/member: $(call objects,test/fuzz/member.c test/components/boot_local/protocol_fuzz.c \
    framework/boot/*.c framework/segment/descriptor.c framework/btl/*.c) $(ENGINE)
$(OUT)/member: LIBS += -Wl,--wrap=onward_framework_candidate
$(OUT)/params: $(call objects,test/fuzz/params.c) $(ENGINE)

$(OUT)/wire $(OUT)/rma $(OUT)/tcp $(OUT)/launcher $(OUT)/member $(OUT)/params:
	$(CLANG) -fsanitize=fuzzer -rdynamic $(filter %.o,$^) $(LIBS) -o $@

# libFuzzer keeps pointers into it, so it must never be unloaded.
$(OUT)/onward/mca_progress_default.so: components/progress_default/default.c test/fuzz/fuzzers.mk
	mkdir -p $(@D)
	$(CLANG) $(FLAGS) -fPIC -shared -Wl,-z,nodelete $< -o $@

$(OUT)/%.o: %.c
	mkdir -p $(@D)
	$(CLANG) $(FLAGS) -MMD -MP -c $< -o $@

-include $(wildcard $(OUT)/*/*/*.d $(OUT)/*/*/*/*.d)
