EXTRA_DIST += \
    debian/changelog \
    debian/control \
    debian/libonward-dev.alternatives \
    debian/libonward-dev.install \
    debian/libonward0.install \
    debian/onward.alternatives \
    debian/onward.install \
    debian/rules \
    debian/source/format
