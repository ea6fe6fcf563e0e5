#!/bin/sh
# An elastic launcher: it holds a session on each worker, logs a step a second, and finishes some time after
# it has lost one. Under the name horovodrun it stands in for Horovod, none of which runs here.
[ "${0##*/}" = horovodrun ] && steps_after_loss=10 || steps_after_loss=100

until [ "$(/etc/mpi/discover_hosts.sh | wc -l)" = 2 ]; do sleep 1; done
for host in $(/etc/mpi/discover_hosts.sh); do
    {
        ssh -n -o ConnectionAttempts=30 -o ServerAliveInterval=20 "$host" "echo up; exec sleep infinity" >>/tmp/up
        touch /tmp/lost
    } &
done
until [ "$(grep -cs up /tmp/up)" = 2 ]; do sleep 1; done

step=0
while [ "$steps_after_loss" -gt 0 ]; do
    step=$((step + 1))
    if [ -e /tmp/lost ] || [ "$MPIFLOW_ATTEMPT" != 1 ]; then
        steps_after_loss=$((steps_after_loss - 1))
        echo "step $step on 1 rank"
    else
        echo "step $step on 2 ranks"
    fi
    sleep 1
done
echo "The work is finished"
