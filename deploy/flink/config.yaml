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

# A task may run twice without harm, so a job outlives a lost TaskManager. Bad input does not use
# up these attempts: workers report it through the work folder.
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 3
restart-strategy.fixed-delay.delay: 3s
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
