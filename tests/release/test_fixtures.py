"""The fixtures themselves are small, complete, and say nothing of the machine that wrote them."""

import gzip
import re
import tarfile

from tests.commands import ROOT
from tests.release.breaks import BREAKS
from tests.release.pinned import releases

MACHINE_PATH = re.compile(rb"(?<![\w.~])/(?:tmp|home|root|work|Users|private|var/folders)/[\w.-]+")


def test_the_first_release_is_pinned():
    assert "0e9b095" in [release.commit for release in releases()]


def test_the_fixtures_are_small(release):
    assert sum(archive.stat().st_size for archive in release.folder.iterdir()) < 400 * 1024


def test_the_fixtures_hold_no_path_of_a_machine(release):
    """The store and the backup are compressed within; what they hold is searched in the release's answers."""
    found = []
    for path in release.folder.iterdir():
        with tarfile.open(path) as archive:
            for member in archive:
                content = archive.extractfile(member).read() if member.isfile() else member.linkname.encode()
                content = gzip.decompress(content) if member.name.endswith(".gz") else content
                found += [(path.name, member.name, text) for text in MACHINE_PATH.findall(content)]
    assert found == []


def test_the_release_wrote_every_kind_of_event_to_every_view_and_topic(release):
    views = release.answer("home")
    assert [view for view, rows in views.items() if not rows] == []
    assert {row["kind"] for row in views["events"]} >= {
        *("started", "plan", "step", "amended", "verdict", "artifact", "closed"),
        *("assessment", "preference", "pin", "span"),  # an erasure is kept in a view of its own
    }
    topics = release.read("kafka", "kafka.json")["topics"]
    assert [name for name, topic in topics.items() if not any(topic["partitions"])] == []
    assert len(topics) >= 14


def test_each_deliberate_break_is_in_the_changelog(release):
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text().split())
    assert [each.what for each in BREAKS.get(release.commit, ()) if each.changelog not in changelog] == []
