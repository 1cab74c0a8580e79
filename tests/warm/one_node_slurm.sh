#!/bin/bash
# Usage: unshare --net one_node_slurm.sh FOLDER COMMAND... Runs COMMAND beside a Slurm that nothing else can reach.
set -euo pipefail
folder=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # without a second address, Slurm's look-up of its own finds none
mkdir -p "$folder"/{state,spool}
export SLURM_CONF=$folder/slurm.conf
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
NodeName=node NodeAddr=127.0.0.1 NodeHostname=$(hostname -s) CPUs=4
PartitionName=all Nodes=node Default=YES
END
trap 'kill $(jobs -p); wait' EXIT
slurmctld -D > "$folder/slurmctld.log" 2>&1 &
slurmd -D -N node > "$folder/slurmd.log" 2>&1 &
for _ in $(seq 100); do
  if [ "$(sinfo --noheader --format=%t 2> /dev/null)" = idle ]; then break; fi
  sleep 0.2
done
timeout 90 "$@"
