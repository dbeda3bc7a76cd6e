# Flink's settings for the cluster that cluster.sh starts, which adds ports and folders.
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1

# Only task numbers and small summaries pass through Java. The arrays stay in Python.
jobmanager.memory.process.size: 1g
taskmanager.memory.process.size: 1280m
taskmanager.memory.managed.size: 128m
# tf.Transform's job has dozens of small exchanges, and the default of 512 buffers each runs out.
taskmanager.network.sort-shuffle.min-buffers: 16

# A task may run twice without harm, so a job outlives a lost TaskManager.
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 3
# Longer than --environment_cache_millis, so that a restart also replaces a dead Python worker.
restart-strategy.fixed-delay.delay: 5s
# The failures that one lost TaskManager causes then count as one attempt, not one for each task.
jobmanager.execution.failover-strategy: full
heartbeat.interval: 2000

# Beam keeps Python workers between stages only if Flink's own class loader has loaded it.
classloader.resolve-order: parent-first

# Flink's serializers reach into these packages, which Java 17 closes.
env.java.opts.all: >-
  -XX:+IgnoreUnrecognizedVMOptions
  --add-opens=java.base/java.io=ALL-UNNAMED
  --add-opens=java.base/java.lang=ALL-UNNAMED
  --add-opens=java.base/java.nio=ALL-UNNAMED
  --add-opens=java.base/java.util=ALL-UNNAMED
  --add-opens=java.base/java.util.concurrent=ALL-UNNAMED
  --add-opens=java.base/java.util.concurrent.atomic=ALL-UNNAMED
  --add-opens=java.base/sun.nio.ch=ALL-UNNAMED
  -XX:TieredStopAtLevel=1
  -XX:+UseSerialGC
