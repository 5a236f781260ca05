# awk -f header.awk constants.tsv functions.tsv mpi.h.in: fills in the template's @sections@.
function add(section, line) { text[section] = text[section] line "\n" }

BEGIN { FS = "\t" }
FILENAME ~ /\.in$/ { printf "%s", ($0 in text) ? text[$0] : $0 "\n"; next }
FNR == 1 { next }
$2 == "int" { add("@constants@", "#define " $1 " " ($3 < 0 ? "(" $3 ")" : $3)); next }
NF == 3 { add("@constants@", "#define " $1 " ((" $2 ")" $3 ")"); next }
$2 == "callback" { add("@callbacks@", "typedef " $3 " " $1 "(" $4 ");"); next }
# Given an array, GCC would warn that MPI_UNWEIGHTED points to none.
$1 ~ /^MPI_Dist_graph_/ { gsub(/[a-z]*weights\[\]/, "*&", $4); gsub(/weights\[\]/, "weights", $4) }
$2 == "function" { add("@functions@", $3 " " $1 "(" $4 ");\n" $3 " P" $1 "(" $4 ");") }
