import shutil

import pytest


def test_a_join_whose_history_is_gone_goes_on_from_its_pending_records(installation, release):
    site = installation.site
    for name in ("orders", "payments"):
        shutil.rmtree(site.home / "archive" / "v1" / name)
        [log] = (site.folder / "logs").glob(f"{name}*")
        log.write_text("")
    installation.receive_later_records()
    site.run_flow("all")

    def total(answers):
        return sum(row["total"] for row in answers["view sales_by_region"])

    assert total(installation.answers()) == pytest.approx(total(release["later"]))
