"""What a launcher's command says of its chances without a worker."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiflow.job import elasticity

DISCOVERY = "--host-discovery-script /etc/mpi/discover_hosts.sh"


def sh(script):
    return ["/bin/bash", "-e", "-lc", script]


@pytest.mark.parametrize(
    ("words", "kind", "logs_aborts"),
    [
        (["mpirun", "-n", "2", "pi"], "Rigid", True),
        (["/opt/intel/bin/mpiexec.hydra", "pi"], "Rigid", True),
        (["env", "A=b", "mpirun", "sh", "-c", "a; b"], "Rigid", True),
        (["horovodrun", "-np", "2", "python", "train.py"], "Rigid", True),
        (["mpirun", "--quiet", "pi"], "Rigid", False),
        (sh("exec mpirun -x PATH ${LD_LIBRARY_PATH:+-x LD_LIBRARY_PATH} run.sh"), "Rigid", True),
        (sh("# Set up.\ncd /work &&\n  A=1 mpirun \\\n  -n 2 pi\n\n"), "Rigid", True),
        (sh("mpirun pi 2>&1 | tee log"), "Rigid", False),
        (sh("exec >log; mpirun pi"), "Rigid", False),
        (["horovodrun", *DISCOVERY.split(), "python", "train.py"], "Elastic", False),
        (sh(f"pip install x; horovodrun {DISCOVERY} python train.py"), "Elastic", False),
        (sh("horovodrun -np $RANKS python train.py"), "Rigid", True),
        (sh(f"horovodrun {DISCOVERY} python train.py | tee log"), "Unknown", False),
        (sh("horovodrun -np 2 $MORE python train.py"), "Unknown", False),
        (sh("OMPI_MCA_mpi_ft_enable=1 mpirun pi"), "Unknown", False),
        (sh("mpirun pi  # It may fail.\n./resume.sh"), "Unknown", False),
        (["mpirun", "--with-ft", "ulfm", "pi"], "Unknown", False),
        (sh("mpirun pi; upload results"), "Unknown", False),
        (sh("mpirun pi && upload results"), "Unknown", False),
        (sh("mpirun -n 4 pi || mpirun -n 2 pi"), "Unknown", False),
        (sh("until mpirun pi\ndo sleep 1\ndone"), "Unknown", False),
        (sh("echo 'mpirun pi"), "Unknown", False),
        (sh("true;" * 10_000 + "mpirun pi"), "Unknown", False),
        (["bash", "run.sh", "-c", "mpirun"], "Unknown", False),
        (["./retry.sh", "mpirun", "pi"], "Unknown", False),
        (["python", "train.py"], "Unknown", False),
        ([], "Unknown", False),
    ],
)
def test_a_command(words, kind, logs_aborts):
    assert elasticity.read(words) == elasticity.Command(kind, logs_aborts)


@settings(derandomize=True, database=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*"'\"\\#;&|<>()\n ", "sh -c ", "mpirun ", "exec ", "a=b ", "x"])).map("".join)
)
def test_only_a_script_that_names_mpirun_is_rigid_and_none_is_elastic(script):
    kind = elasticity.read(sh(script)).elasticity
    assert kind == "Unknown" or (kind == "Rigid" and "mpirun" in script)
