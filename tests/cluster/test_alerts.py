import subprocess
from pathlib import Path

import yaml

from stack.programs import prometheus_programs
from stack.prometheus import MONITORING

CASES = Path(__file__).with_name("alerts_test.yaml")


def promtool(*arguments):
    command = [prometheus_programs() / "promtool", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_prometheus_takes_its_settings():
    checked = promtool("check", "config", MONITORING / "scraping.yaml")
    assert checked.returncode == 0, checked.stdout


def test_every_alert_fires_when_it_should_and_not_otherwise():
    (group,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
    cases = [c for t in yaml.safe_load(CASES.read_text())["tests"] for c in t["alert_rule_test"]]
    fired = {case["alertname"] for case in cases if "exp_alerts" in case}
    assert fired == {rule["alert"] for rule in group["rules"]}
    tested = promtool("test", "rules", CASES)
    assert tested.returncode == 0, tested.stdout
