#!/bin/bash
# A throwaway one-node SLURM for tests. Needs root and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
#
#   unshare --net --mount one_node_slurm.sh FOLDER
#
# Prints "ready" and serves until its standard input closes. It has a private loopback and a private /etc/slurm, so
# reach it with: nsenter --target PID --net --mount COMMAND
set -euo pipefail
folder=$1
node=$(hostname -s)

if [ "$(readlink /proc/self/ns/mnt)" = "$(readlink /proc/$PPID/ns/mnt)" ]; then
  echo "Start this under unshare, or it would hide this machine's own SLURM." >&2
  exit 1
fi

ip link set lo up
# Name lookups fail when 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs -o mode=755 none /etc/slurm
mkdir -p /run/munge "$folder"/{state,spool}
mount -t tmpfs -o mode=755 none /run/munge

cat > /etc/slurm/slurm.conf <<END
ClusterName=divcore
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/controller.pid
SlurmdPidFile=$folder/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=2
GresTypes=gpu
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000 Gres=gpu:1
PartitionName=usual Nodes=ALL Default=YES
PartitionName=other Nodes=ALL
END
echo CgroupPlugin=cgroup/v1 > /etc/slurm/cgroup.conf
# A device that is no GPU, so that a request for one can be granted.
echo "Name=gpu File=/dev/null" > /etc/slurm/gres.conf

trap 'timeout 5 scancel --user root; kill $(jobs -p); wait' EXIT
mungekey --create --keyfile /run/munge/key
munged --foreground --key-file /run/munge/key --seed-file /run/munge/seed > "$folder/munge.log" 2>&1 &
for _ in $(seq 100); do munge --no-input > /dev/null 2>&1 && break; sleep 0.1; done
slurmctld -D > "$folder/controller.log" 2>&1 &
slurmd -D > "$folder/node.log" 2>&1 &

until [ "$(sinfo --noheader --partition usual --format %t 2> /dev/null)" = idle ]; do
  [ $SECONDS -lt 60 ] || exit 1
  sleep 0.2
done
echo ready
cat > /dev/null
