# shellcheck shell=bash disable=SC2154 # follow sets $root
# The commands on a page. Each block is a file in blocks/ until a scene has accounted for it. A command in a sentence
# or a table must turn up in the shell's trace of some scene, or be vouched for by the file that runs it.

die() {
    echo "$*" >&2
    exit 1
}

# Of a console block, only what is typed.
split_page() {
    awk '/^ *```/ { kind = open ? "" : substr($1, 4); open = !open; file = "blocks/" NR; next }
         kind ~ /^(sh|bash|shell|python)$/ { print > file }
         kind == "console" && (sub(/^\$ /, "") || continued) { print > file; continued = /[|\\]$/ }' "$1"
}

# take WORDS [FROM TO]...: sets $block to the one block with those words, its placeholders filled in.
take() {
    local file
    file=$(grep -lF -- "$1" blocks/* || true)
    [ -f "$file" ] || die "not exactly one block has: $1"
    block=$(cat "$file")
    rm "$file"
    shift
    while [ $# -gt 0 ]; do
        [[ $block == *"$1"* ]] || die "no \"$1\" in: $block"
        block=${block//"$1"/"$2"}
        shift 2
    done
}

# shown WORDS [FROM TO]...: runs that block, all of which must succeed, and keeps what it prints in ./printed.
shown() {
    take "$@"
    ! grep -qP '://(?!(\w+@)?127\.0\.0\.1:)' <<<"$block" || die "this would leave the machine: $block"
    echo "$block"
    eval "$block" >printed
}

printed() {
    grep -qF -- "$1" printed || die "no \"$1\" in: $(head -c 2000 printed)"
}

# elsewhere WORDS FILE...: that block needs other hosts, or changes this one. Those files run its commands: outside
# their comments, they must have each of its scripts, verbs and flags.
elsewhere() {
    local word
    take "$1"
    while read -r word; do
        (cd "$root" && grep -hv '^ *#' "${@:2}") | grep -F -e "$word" -e "\"${word#--}\"" >/dev/null ||
            die "${*:2} does not run $word of: $block"
    done < <(cut -d '#' -f 1 <<<"$block" | grep -oP '(?<![\w/.-])(--[a-z0-9-]+|scripts/[a-z-]+|(?<=capgate )[a-z-]+)')
}

# run_by FILE COMMAND...: these commands of a sentence need what only the test in FILE sets up.
run_by() {
    local command
    for command in "${@:2}"; do
        tr -d '",' <"$root/$1" | grep -F -- "$(sed -E 's/^capgate //; s/ [A-Z].*//' <<<"$command")" >/dev/null ||
            die "$1 does not run: $command"
        echo "+$command" >>"$site/trace"
    done
}

# script_run_by FILE COMMAND...: likewise for scripts and other programs. FILE has each word, outside its comments.
script_run_by() {
    local command word words
    for command in "${@:2}"; do
        read -ra words <<<"${command#sudo }"
        for word in "${words[@]}"; do
            [[ $word =~ ^[A-Z]+$ ]] || grep -v '^ *#' "$root/$1" | grep -F -- "$word" >/dev/null || die "$1 does not run: $command"
        done
        echo "+$command" >>"$site/trace"
    done
}

# Prints each command in the page's sentences and tables that no traced command begins with. A word in capitals stands
# for any one word, and what is in brackets may be left out.
never_run() {
    local command pattern programs='capgate(-\w+)? .*|(sudo|kubectl|meson|pip|systemctl) .*|scripts/[a-z-]+( .*)?'
    # shellcheck disable=SC2016 # Markdown's backquotes
    sed '/^ *```/,/^ *```/d' "$1" | tr '\n' ' ' | grep -oP '`[^`]*`' | tr -d '`' | { grep -xE "$programs" || true; } | sort -u |
        while read -r command; do
            pattern=$(sed -E "s/ +/ /g; s/ \[([^]]*)\]/( \1)?/g; s/\./\\\\./g; s/\b[A-Z]+\b/('[^']*'|[^ ]+)/g" <<<"$command")
            grep -qE -- "^\++$pattern( |\$)" "$site/trace" || echo "$command"
        done
}

servers=()

# serve PATTERN COMMAND...: starts it, and waits until it prints such a line into $server_log.
serve() {
    server_log=$(mktemp "$PWD/server.XXXXXX")
    "${@:2}" >"$server_log" 2>&1 &
    servers+=($!)
    until grep -q "$1" "$server_log"; do
        kill -0 "${servers[-1]}" 2>/dev/null || die "${*:2} ended: $(cat "$server_log")"
        sleep 0.1
    done
}

stop_servers() {
    local pid
    for pid in "${servers[@]}"; do
        kill "$pid" 2>/dev/null || true
        wait "$pid" || true
    done
}
