#!/bin/sh
# The preStop hook. Sends SIGTERM to every rank of the trial, and returns when all have exited.
job=$(cat "${0%/*}/MPIFLOW_JOB_UID")

marked() {
    grep -lsF "$1=$job" /proc/[0-9]*/environ | cut -d/ -f3 | sort -n
}

stop_here() {
    # Several pods may ask at once, and a second signal could cut a save short.
    asked="${TMPDIR:-/tmp}/.mpiflow-stopping-$job-$(uname -n)"
    if mkdir "$asked" 2>/dev/null || [ ! -d "$asked" ]; then
        kill -TERM $(marked MPIFLOW_RANK_OF) 2>/dev/null
    fi
    while [ -n "$(marked MPIFLOW_RANK_OF)" ]; do sleep 0.2; done
    rmdir "$asked" 2>/dev/null
}

stop_on() (
    # The job's own options are split at spaces, as mpirun splits them, and nothing in them is expanded.
    set -f
    [ "$1" = "$(uname -n)" ] ||
        ssh -n ${MPIFLOW_SSH_OPTIONS-} -o BatchMode=yes -o ConnectTimeout=10 "$1" "$0" --here
)

# Every rank dies with the launcher, or with any pod that has a rank, even one that has stopped and
# lingers. So the others need their time to save too.
if [ "${1-}" != --here ] && [ -n "$(marked MPIFLOW_JOB_UID)" ]; then
    index=0
    while [ "$index" -lt "${MPIFLOW_WORKERS:-0}" ]; do
        stop_on "$MPIFLOW_JOB-worker-$index" &
        index=$((index + 1))
    done
    [ -z "${MPIFLOW_LAUNCHER_HOST-}" ] || stop_on "$MPIFLOW_LAUNCHER_HOST" &
fi
stop_here
wait
