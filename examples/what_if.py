"""What does the shop need, and what would a cap on the cluster's size leave waiting?"""

from pathlib import Path

from nodetide import api

here = Path(__file__).parent
files = api.read_files(here / "cluster", here / "apps" / "shop.yaml")

for cap in (8, 6):
    report = api.plan(files, f"--max-nodes-total={cap}").report
    print(f"At most {cap} nodes: {report.new_nodes} new")
    for resize in report.resizes:
        print(f"  {resize.group}: {resize.current} -> {resize.target}")
    for waiting in report.waiting:
        print(f"  {waiting.count} pods of {waiting.workload} wait: {waiting.reason}")
