# Recasts a page of the manual as the Markdown of a man page, for lowdown. Set `page`, such as troth.3, and `summary`.

# A terminal cannot follow a link, so one to another page names that page instead.
function unlink(text,    link, label, target) {
    while (match(text, /\[[^][]*\]\([^()]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        label = substr(link, 1, index(link, "](") - 1)
        target = substr(link, length(label) + 3)
        sub(/#.*/, "", target)
        if (target ~ /\.md$/)
            label = label " (*" target "*)"
        text = substr(text, 1, RSTART - 1) label substr(text, RSTART + RLENGTH)
    }
    return text
}

function sentence(text) {
    return text ~ /\.$/ ? text : text "."
}

# Long cells do not fit side by side in 80 columns, so each row becomes a term and its description.
function print_row(row,    cells, count, i, description) {
    count = split(row, cells, / *\| */)
    description = sentence(cells[3])
    for (i = 4; i < count; i++) {
        if (cells[i] != "")
            description = description " " headings[i] ": " sentence(cells[i])
    }
    print cells[2] "\n: " description "\n"
}

BEGIN {
    name = substr(page, 1, length(page) - 2)
    print "title: " toupper(name) "\nsection: " substr(page, length(page)) "\n"
}

/^```/ { in_code = !in_code }
in_code { print; next }

{ $0 = unlink($0) }
/^# / { print "# NAME\n\n" name " - " summary "\n\n# DESCRIPTION"; next }
/^## / { print toupper(substr($0, 2)); next }
/^\|---/ { next }
/^\|/ && !in_table {
    in_table = split($0, headings, / *\| */)
    if (headings[2] ~ / needs$/)
        print headings[2] ":\n"
    next
}
/^\|/ { print_row($0); next }
{ in_table = 0; print }

END {
    print "\n# SEE ALSO\n\n**troth**(1), " (name == "troth" ? "**troth.conf**(5)" : "**troth**(3)") ","
    print "and the *.md* pages, under *docs/* in Troth's source or in the package troth-doc."
}
