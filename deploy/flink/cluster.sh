#!/usr/bin/env bash
# A Flink cluster on this machine: a JobManager, two TaskManagers and a pool of Python workers.
#
#   flags=$(deploy/flink/cluster.sh start)
#   arrayfeed run CONFIG $flags
#   deploy/flink/cluster.sh stop
#
# `fetch` only gets Flink and the job server, and prints their folders.
# docs/guides/flink.md lists the variables that it reads.
set -euo pipefail

FLINK_VERSION=1.19.3
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
cache=${FLINK_CACHE:-$root/.flink}
state=${FLINK_STATE:-$cache/cluster}
rest_port=${FLINK_PORT:-8081}
rpc_port=${FLINK_RPC_PORT:-6123}
pool_port=${FLINK_POOL_PORT:-50000}
slots=${FLINK_SLOTS:-1}
flink=$cache/flink-$FLINK_VERSION

say() { echo "$*" >&2; }
fail() { say "$*"; exit 1; }
listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Apache's two Python packages hold a whole Flink between them.
fetch_flink() {
  [[ -d $flink ]] && return
  say "Fetching Flink $FLINK_VERSION (230 MB, once)"
  local scratch=$cache/fetching
  rm -rf "$scratch"
  "$python" -m venv "$scratch/venv"
  "$scratch/venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --no-compile \
    --target "$scratch/packages" "apache-flink==$FLINK_VERSION" \
    "apache-flink-libraries==$FLINK_VERSION" >&2
  mkdir "$scratch/flink"
  mv "$scratch"/packages/pyflink/{bin,conf,lib} "$scratch/flink"
  mkdir "$scratch/flink/plugins" "$scratch/flink/opt"
  mv "$scratch/flink" "$flink"
  rm -rf "$scratch"
}

bind_to_loopback() {
  java -cp "$1/lib/*" "$here/LoopbackOnly.java" "$1/patch"
  jar --update --file "$1/job-server.jar" -C "$1/patch" org
  jar --create --file "$1/lib/0-loopback.jar" -C "$1/patch" org # Flink loads its jars by name.
}

build_job_server() {
  beam=$("$python" -c 'from importlib.metadata import version; print(version("apache-beam"))')
  server=$cache/beam-$beam
  if [[ ! -d $server ]]; then
    for tool in mvn jar; do
      command -v $tool >/dev/null ||
        fail "Assembling Beam's job server needs Maven and a JDK, and $tool was not found."
    done
    say "Assembling the job server of Beam $beam (once)"
    rm -rf "$server.building"
    mvn --batch-mode --quiet --file "$here/pom.xml" package -Dbeam.version="$beam" \
      -Dflink.series="${FLINK_VERSION%.*}" -Doutput="$server.building" >&2
    bind_to_loopback "$server.building"
    mv "$server.building" "$server"
  fi
}

fetch() {
  command -v java >/dev/null || fail "Flink needs Java 11 or 17, and java was not found."
  [[ -x $python ]] || fail "$python is missing. Run ./run_local.sh once, or set PYTHON."
  mkdir -p "$cache"
  if command -v flock >/dev/null; then exec 9>"$cache/lock" && flock 9; fi
  fetch_flink
  build_job_server
  exec 9>&-
}

configure() {
  rm -rf "$state"/{conf,lib,log,tmp}
  mkdir -p "$state"/{conf,lib,log,tmp}
  ln -s "$flink"/lib/{flink-dist,log4j}*.jar "$server"/lib/*.jar "$state/lib"
  cp "$flink/conf/log4j-console.properties" "$here/config.yaml" "$state/conf"
  cat >>"$state/conf/config.yaml" <<EOF
rest.port: $rest_port
jobmanager.rpc.port: $rpc_port
taskmanager.numberOfTaskSlots: $slots
io.tmp.dirs: "$state/tmp"
web.tmpdir: "$state/tmp"
EOF
  export FLINK_CONF_DIR=$state/conf FLINK_LIB_DIR=$state/lib FLINK_LOG_DIR=$state/log
  export FLINK_PID_DIR=$state/tmp JVM_ARGS="${JVM_ARGS:-} -Djava.io.tmpdir=$state/tmp"
}

# A process is known by its id and its start time, since ids are reused after a reboot.
started_at() { ps -o lstart= -p "$1" 2>/dev/null || true; }

running() {
  [[ -f $state/$1.pid ]] || return 1
  local pid
  pid=$(head -1 "$state/$1.pid")
  [[ $(ps -o stat= -p "$pid") == [^Z]* && $(started_at "$pid") == "$(tail -1 "$state/$1.pid")" ]]
}

launch() {
  local name=$1
  shift
  set -m # A process group of its own, so that its children end with it.
  (cd "$state" && exec nohup "$@") </dev/null >"$state/log/$name.log" 2>&1 &
  set +m
  printf '%s\n%s\n' $! "$(started_at $!)" >"$state/$name.pid"
  disown
}

has_both_taskmanagers() {
  "$python" - "$rest_port" 2>/dev/null <<'EOF'
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=5)
connection.request("GET", "/overview")
sys.exit(json.load(connection.getresponse())["taskmanagers"] < 2)
EOF
}

await() {
  local name
  for _ in {1..180}; do
    for name in "${parts[@]}"; do
      running "$name" || fail "The $name stopped. See $state/log/$name.log"
    done
    listening "$pool_port" && has_both_taskmanagers && return
    sleep 1
  done
  fail "The cluster did not come up in three minutes. See $state/log"
}

all_running() {
  local name
  for name in "${parts[@]}"; do running "$name" || return 1; done
}

start() {
  if all_running && [[ -f $state/flags ]]; then
    say "The cluster is already running."
    cat "$state/flags"
    return
  fi
  stop
  for port in "$rest_port" "$rpc_port" "$pool_port"; do
    if listening "$port"; then
      fail "Port $port is in use. Set FLINK_PORT, FLINK_RPC_PORT or FLINK_POOL_PORT to a free one."
    fi
  done
  fetch
  configure
  trap stop EXIT
  launch worker-pool "$python" "$here/worker_pool.py" "$pool_port"
  launch jobmanager bash "$flink/bin/jobmanager.sh" start-foreground
  launch taskmanager-1 bash "$flink/bin/taskmanager.sh" start-foreground
  launch taskmanager-2 bash "$flink/bin/taskmanager.sh" start-foreground
  await
  trap - EXIT
  say "Flink is at http://127.0.0.1:$rest_port, and its logs are in $state/log"
  echo "--runner FlinkRunner --flink_master 127.0.0.1:$rest_port" \
    "--flink_job_server_jar $server/job-server.jar" \
    "--environment_type EXTERNAL --environment_config 127.0.0.1:$pool_port" | tee "$state/flags"
}

# The cluster keeps nothing worth saving, so there is no need to ask politely.
stop() {
  local name
  for name in "${parts[@]}"; do
    if running "$name"; then
      kill -KILL -- "-$(head -1 "$state/$name.pid")"
      while running "$name"; do sleep 0.1; done
    fi
    rm -f "$state/$name.pid"
  done
  rm -rf "$state/flags" "$state/tmp"
}

parts=(taskmanager-1 taskmanager-2 jobmanager worker-pool)
case ${1:-} in
  start) start ;;
  stop) stop ;;
  fetch) fetch; printf '%s\n' "$flink" "$server" ;;
  *) say "Usage: $0 start|stop|fetch"; exit 2 ;;
esac
