"""The alert rules and the dashboard's queries, as Prometheus reads them."""

import re
from pathlib import Path

import yaml

from deploy.generate import CHART
from mpiflow.local import process
from tests.chart import dashboard_queries


def test_alerts_fire_when_they_should_and_not_otherwise(promtool):
    process.run(promtool, "check", "rules", CHART / "files/alerts.yaml")
    process.run(promtool, "test", "rules", Path(__file__).with_name("alert-scenarios.yaml"))


def test_the_dashboards_queries_parse(promtool, tmp_path):
    queries = [re.sub(r"\$__\w+", "5m", query) for query in dashboard_queries()]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))
    assert f"{len(queries)} rules found" in process.run(promtool, "check", "rules", tmp_path / "rules.yaml")
