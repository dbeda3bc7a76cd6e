<?xml version="1.0" encoding="UTF-8"?>
<!--
  Beam's job server for Flink, assembled from the runner's artifact, which holds its main class.
  cluster.sh builds it and passes the versions: Beam's must be that of the Python package.
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>arrayfeed</groupId>
  <artifactId>job-server</artifactId>
  <version>1</version>

  <properties>
    <beam.version>2.70.0</beam.version>
    <flink.series>1.19</flink.series>
    <output>${project.basedir}/../../.flink/job-server</output>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-runners-flink-${flink.series}</artifactId>
      <version>${beam.version}</version>
    </dependency>
  </dependencies>

  <build>
    <directory>${output}</directory>
    <finalName>job-server</finalName>
    <plugins>
      <!-- job-server.jar: what Beam starts on the submitting machine. -->
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.5.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>shade</goal></goals>
            <configuration>
              <createDependencyReducedPom>false</createDependencyReducedPom>
              <filters>
                <filter>
                  <artifact>*:*</artifact>
                  <excludes>
                    <exclude>META-INF/*.SF</exclude>
                    <exclude>META-INF/*.DSA</exclude>
                    <exclude>META-INF/*.RSA</exclude>
                  </excludes>
                </filter>
              </filters>
              <transformers>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ManifestResourceTransformer">
                  <mainClass>org.apache.beam.runners.flink.FlinkJobServerDriver</mainClass>
                </transformer>
              </transformers>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- lib/: the runner for Flink's own class path, without what Flink has already. -->
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration>
              <outputDirectory>${output}/lib</outputDirectory>
              <excludeGroupIds>org.apache.flink,org.slf4j</excludeGroupIds>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
