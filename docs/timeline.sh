#!/usr/bin/env bash
# Draws timeline.svg from two timelines of examples/overlap.c, whose comment has the commands. It
# shows each from its first MPI_Irecv to its last MPI_Waitall. Needs jq and gnuplot.
set -euo pipefail
if (($# != 2)); then
    echo "usage: docs/timeline.sh default.json async.json >docs/timeline.svg" >&2
    exit 2
fi

# Prints gnuplot's data blocks, with times in milliseconds and a line for each track.
blocks() {
    jq -r '.traceEvents as $all
        | ($all | map(select(.name == "MPI_Irecv").ts) | min) as $from
        | ($all | map(select(.name == "MPI_Waitall") | .ts + .dur) | max) as $to
        | ($all | map(select(.ph != "M" and .ts >= $from and .ts <= $to)
            | .at = (.ts - $from) / 1000)) as $shown
        | def boxes($name; wanted): "$\($name) <<EOD",
            ($shown[] | select(.ph == "X" and wanted) | "\(.at) \(.at + .dur / 1000) \(.tid)"), "EOD";
        boxes("calls"; .cat == "call"), boxes("visits"; .cat == "visit"),
        "$arrows <<EOD",
        ($shown | map(select(.id)) | group_by(.id)[] | select(length == 2) | sort_by(.at)
            | "\(.[0].at) \(.[0].tid) \(.[1].at) \(.[1].tid)"),
        "EOD", "unset ytics", "set ytics scale 0 ()",
        ($all | map(select(.name == "process_name").pid)) as $ranks
        | ($all | map(select(.name == "thread_name"))
            | (.[] | .pid as $pid | "set ytics add (\"rank \($ranks | index($pid))"
                + (if .tid == .pid then "" else ", helper" end) + "\" \(.tid))"),
            "set yrange [\(length + 0.5):0.5]"),
        "if (!exists(\"end\")) end = \(($to - $from) / 1000)"' "$1"
}

panel() {
    cat <<END
$(blocks "$1")
set title "$2"
plot [0:end] \$calls using 1:3:1:2:(\$3 - 0.3):(\$3 + 0.3) with boxxyerror linecolor "#e69f00" title "in an MPI call", \
    \$visits using 1:3:1:2:(\$3 - 0.3):(\$3 + 0.3) with boxxyerror linecolor "#56b4e9" title "a helper's visit", \
    \$arrows using 1:2:(\$3 - \$1):(\$4 - \$2) with vectors filled size 0.5,20 fixed linecolor "#444444" title "message"
END
}

gnuplot <<END
set terminal svg size 720,400 font "sans,13" background "white" noenhanced
set style fill solid
set lmargin at screen 0.16
set multiplot
set xtics nomirror format "%g ms"
unset key
set origin 0,0.62
set size 1,0.38
$(panel "$1" "By default, the messages move in MPI_Waitall")
set origin 0,0
set size 1,0.62
set key below horizontal reverse Left samplen 2 width -3
$(panel "$2" "With --mca progress async, they move while the ranks compute")
END
