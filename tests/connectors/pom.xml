<!-- The connectors that the lake tests use. They match the PySpark in constraints.txt,
     but for Iceberg's, which exists only for 4.1. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ptem</groupId>
  <artifactId>connectors</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-spark-runtime-4.1_2.13</artifactId>
      <version>1.12.0</version>
    </dependency>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.3_2.13</artifactId>
      <version>4.5.0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-aws</artifactId>
      <version>3.5.0</version>
    </dependency>
  </dependencies>
</project>
