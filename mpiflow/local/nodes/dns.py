"""CoreDNS, inside the private network. It answers for the cluster and forwards nothing."""

from pathlib import Path

from mpiflow.local import tools
from mpiflow.local.nodes import network
from mpiflow.local.process import Server


def server(state_dir: Path, net: network.Network, kubeconfig: Path, domain: str, *, cache: bool) -> Server:
    corefile, log = state_dir / "Corefile", state_dir / "logs" / "coredns.log"
    corefile.write_text(f"""\
{domain} in-addr.arpa {{
    bind {network.DNS}
    errors
    kubernetes {domain} in-addr.arpa {{
        kubeconfig "{kubeconfig}"
        pods insecure
        ttl 30
    }}
    {"cache 30" if cache else ""}
}}
. {{
    bind {network.DNS}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
""")
    return Server(
        "coredns",
        net.inside(tools.tool("coredns"), "-conf", corefile),
        log=log,
        is_ready=lambda: "CoreDNS-" in log.read_text(),  # The banner follows the first sync.
    )
