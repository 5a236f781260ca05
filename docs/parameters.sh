#!/bin/sh
# parameters.sh ONWARD-INFO PAGE: prints the page of parameters with its reference brought up to date.
set -eu
docs=$(dirname "$0")
report=$(env -i PATH="$PATH" "$1" --all --parsable --mca mca_base_component_path '')
printf '%s\n' "$report" | LC_ALL=C awk -v source="$docs/.." -f "$docs/parameters.awk" - "$2"
