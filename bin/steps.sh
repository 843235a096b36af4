# For bin/setup: steps that run side by side. A step's output is shown only if it fails.
logs=$(mktemp -d)
trap 'wait; rm -rf "$logs"' EXIT
declare -A step_pids=()
next_news=15

say() { printf '[%3d s] %s\n' "$SECONDS" "$*"; }

# start NAME NEWS COMMAND...
start() {
    local name=$1 news=$2
    shift 2
    say "$name: $news"
    (
        set +e
        trap 'exit 130' INT # Without a trap, what runs in the background ignores Ctrl-C.
        (set -e; "$@") </dev/null >"$logs/$name" 2>&1
        status=$?
        if [ $status = 0 ]; then
            say "$name: done"
        else
            printf '%s\nbin/setup: the step "%s" failed.\n' "$(tail -n 40 "$logs/$name")" "$name" >&2
        fi
        exit $status
    ) &
    step_pids[$name]=$!
}

is_running() { kill -0 "${step_pids[$1]}" 2>/dev/null; }

# finish NAME...: waits for these steps. If one failed, it lets all others end, and exits.
finish() {
    local name other running failed=()
    for name in "$@"; do
        while is_running "$name"; do
            if [ $SECONDS -ge $next_news ]; then
                running=
                for other in "${!step_pids[@]}"; do ! is_running "$other" || running+=", $other"; done
                say "still at work: ${running#, }"
                next_news=$((SECONDS + 15))
            fi
            sleep 0.2
        done
        wait "${step_pids[$name]}" || failed+=("$name")
    done
    [ ${#failed[@]} -gt 0 ] || return 0
    wait
    echo "bin/setup: failed: ${failed[*]}. The reason is above. Run it again to go on from here." >&2
    exit 1
}
