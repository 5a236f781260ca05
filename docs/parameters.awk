# For parameters.sh: reads onward-info's report, then the page, and prints the page afresh. The head
# is kept, and so is the section of a component that is in the source tree but has not been built.

BEGIN {
    FS = ":"
    marker = "<!-- `make parameters` writes what follows from the tables in the code. -->"
}

# What follows the first n fields.
function rest(n,    text) {
    for (text = $0; n > 0; n--)
        sub(/^[^:]*:/, "", text)
    return text
}

function cell(text) {
    gsub(/\|/, "\\|", text)
    gsub(/</, "\\&lt;", text)
    return text
}

function in_tree(title,    file, line, found) {
    file = source "/components/" title "/Makefile.mk"
    found = title ~ /_/ ? (getline line < file) >= 0 : (title in built)
    close(file)
    return found
}

FILENAME != ARGV[2] && $1 == "mca" {
    title = $3 == "base" ? $2 : $2 "_" $3
    if ($4 == "summary") {
        built[title] = 1
        summary = rest(4)
        sub(/\.?$/, "", summary)
        section[title] = "\n" summary ".\n\n" \
            "| Parameter | Default | Allowed | Level | Meaning |\n|---|---|---|---|---|\n"
    }
    if ($4 == "param")
        field[$6] = cell(rest(6))
    if ($4 == "param" && $6 == "allowed")
        section[title] = section[title] "| `" $5 "` | " \
            (field["default"] == "" ? "empty" : "`" field["default"] "`") " | " \
            field["allowed"] " | " field["level"] " | " field["help"] " |\n"
}

FILENAME == ARGV[2] {
    if (!past_head) {
        print
        past_head = $0 == marker
        title = ""
    } else if (/^### /) {
        title = substr($0, 5)
    } else if (title != "" && !(title in built)) {
        section[title] = section[title] $0 "\n"
    }
}

END {
    for (;;) {
        first = ""
        for (title in section)
            if (first == "" || title < first)
                first = title
        if (first == "")
            break
        sub(/\n+$/, "\n", section[first])
        if (in_tree(first))
            printf "\n### %s\n%s", first, section[first]
        delete section[first]
    }
}
