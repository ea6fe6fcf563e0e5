#!/bin/sh
# Runs one rank with the trial's variables: `run.sh PROGRAM [ARGUMENT...]`, or the trial's command.
here=${0%/*}

if [ -z "${MPIFLOW_RANK_OF-}" ]; then
    # Values come from files, so no shell ever reads them as code. The dot keeps final newlines.
    for file in "$here"/MPIFLOW_*; do
        value=$(cat "$file" && echo .) || exit
        export "${file##*/}=${value%.}"
    done
    [ -z "${MPIFLOW_CODE_DIR-}" ] || cd "$MPIFLOW_CODE_DIR" || exit
    [ -z "${MPIFLOW_TENSORBOARD_DIR-}" ] || mkdir -p "$MPIFLOW_TENSORBOARD_DIR"
    # cleanup.sh finds a rank's processes by this mark, which shows in /proc only after an exec.
    export MPIFLOW_RANK_OF="$MPIFLOW_JOB_UID" MPIFLOW_RANK_PID=$$
    exec sh "$0" "$@"
fi

# A shell runs a trap once its child has exited, and so once the program has saved. A stopped rank
# then lingers, unmarked, since mpirun kills every rank when one fails. It never exits 0.
linger() {
    unset MPIFLOW_RANK_OF
    exec sh -c 'sleep "$MPIFLOW_GRACE_SECONDS"; exit 143'
}
if [ "$MPIFLOW_RANK_PID" = $$ ]; then trap linger TERM; else trap 'exit 143' TERM; fi

if [ $# -gt 0 ]; then
    "$@"
else
    (trap 'exit 143' TERM; . "$here/command")
fi
exit
