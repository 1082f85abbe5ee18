import pickle

from hub_server import serving, tar_of

from plumbench.contracts.progress import no_progress
from plumbench.fixtures.hub_files import HubMember, hub_file

REPO, COMMIT = "org/set", "a" * 40


def test_only_prepared_shards_are_downloaded_and_only_once():
    with serving() as hub:
        hub.publish(REPO, COMMIT, {"a.tar": tar_of({"x": b"1", "y": b"22"}), "b.tar": tar_of({"x": b"3"}), "t": b"4"})
        used, _unused = HubMember(REPO, COMMIT, "a.tar", "y"), HubMember(REPO, COMMIT, "b.tar", "x")
        HubMember.prepare([used], no_progress)
        assert (used.read(), hub_file(REPO, "main", "t").read_bytes()) == (b"22", b"4")
        assert hub.downloads() == ["a.tar", "t"]
        hub.requests.clear()
        assert (pickle.loads(pickle.dumps(used)).read(), hub_file(REPO, "main", "t").read_bytes()) == (b"22", b"4")
        assert hub.requests == []
