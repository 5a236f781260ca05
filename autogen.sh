#!/bin/sh
# Makes ./configure. A release tarball already has it.
set -eu
cd "$(dirname "$0")"
exec autoreconf --install
