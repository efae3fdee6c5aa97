"""Real YARN and HDFS on loopback, from Hadoop's own classes for one machine."""

import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

from tests.cluster import HOST, QUICK_JVM, SPARK_HOME, free_port, kill_tree, wait_until

JARS = Path(sys.prefix, "hadoop")
IS_INSTALLED = JARS.is_dir()
QUEUES = "yarn.scheduler.capacity"
MANAGER, NODE = "yarn.resourcemanager", "yarn.nodemanager"


@dataclass
class Yarn:
    conf: Path
    hdfs: str
    cluster: object

    @property
    def variables(self):
        return {"HADOOP_CONF_DIR": str(self.conf), "SPARK_CONF_DIR": str(self.conf)}

    def attempts(self):
        """The number of each application's, oldest first."""
        applications = self.cluster.getResourceManager().getRMContext().getRMApps()
        own = {name.getId(): applications[name].getAppAttempts().size() for name in applications}
        return [own[number] for number in sorted(own)]


def _write_site(file, settings):
    entries = (
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>"
        for name, value in settings.items()
    )
    file.write_text(f"<configuration>{''.join(entries)}</configuration>")


def _yarn_settings():
    addresses = ("address", "scheduler.address", "resource-tracker.address", "admin.address")
    return {
        **{f"{MANAGER}.{name}": f"{HOST}:{free_port()}" for name in (*addresses, "webapp.address")},
        **{
            f"{role}.{name}": HOST for role in (MANAGER, NODE) for name in ("hostname", "bind-host")
        },
        "yarn.minicluster.fixed.ports": True,
        f"{NODE}.disk-health-checker.enable": False,
        f"{NODE}.vmem-check-enabled": False,
        f"{NODE}.pmem-check-enabled": False,
        f"{NODE}.env-whitelist": "JAVA_HOME,PATH,LANG,NUMBA_CACHE_DIR",
        "yarn.minicluster.yarn.nodemanager.resource.memory-mb": 24576,
        f"{QUEUES}.root.queues": "default",
        f"{QUEUES}.root.default.capacity": 100,
        f"{QUEUES}.maximum-am-resource-percent": 1,
    }


def _spark_defaults(java_home):
    # Compiled kernels outlast a container, as on a real node.
    variables = {
        "SPARK_LOCAL_IP": HOST,
        "JAVA_HOME": java_home,
        "XDG_CACHE_HOME": Path.home() / ".cache",
    }
    return {
        "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
        "spark.yarn.report.interval": "200ms",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.driver.bindAddress": HOST,
        **{
            f"spark.{role}.extraJavaOptions": QUICK_JVM
            for role in ("driver", "executor", "yarn.am")
        },
        **{
            f"spark.{role}.{name}": value
            for role in ("yarn.appMasterEnv", "executorEnv")
            for name, value in variables.items()
        },
    }


@contextmanager
def yarn_and_hdfs(folder):
    (conf := folder / "conf").mkdir()
    with (folder / "hadoop.log").open("w") as log:
        port, token, process = launch_gateway(
            classpath=os.pathsep.join([f"{SPARK_HOME}/jars/*", f"{JARS}/*"]),
            javaopts=[*QUICK_JVM.split(), "--add-opens=java.base/java.lang=ALL-UNNAMED"],
            die_on_exit=True,
            enable_auth=True,
            return_proc=True,
            cwd=folder,
            redirect_stderr=log,
        )
        try:
            parameters = GatewayParameters(port=port, auth_token=token)
            hadoop = (jvm := JavaGateway(gateway_parameters=parameters).jvm).org.apache.hadoop
            settings = hadoop.yarn.conf.YarnConfiguration()
            own = _yarn_settings() | {"hdfs.minidfs.basedir": folder / "hdfs", "dfs.replication": 1}
            for name, value in own.items():
                settings.set(name, str(value))
            builder = getattr(hadoop.hdfs, "MiniDFSCluster$Builder")
            hdfs = f"hdfs://{HOST}:{builder(settings).build().getNameNodePort()}"
            cluster = hadoop.yarn.server.MiniYARNCluster("ptem", 1, 1, 1)
            cluster.init(settings)
            cluster.start()
            wait_until(lambda: cluster.waitForNodeManagersToConnect(1000))
            _write_site(conf / "core-site.xml", {"fs.defaultFS": hdfs, "dfs.replication": 1})
            _write_site(conf / "yarn-site.xml", own)
            lines = (
                f"{name} {value}\n"
                for name, value in _spark_defaults(jvm.System.getProperty("java.home")).items()
            )
            (conf / "spark-defaults.conf").write_text("".join(lines))
            yield Yarn(conf, hdfs, cluster)
        finally:
            kill_tree(process.pid)
            process.wait()
